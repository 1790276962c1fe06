"""The line protocol of process_test.go. Arguments: servers, topic."""

import os
import sys
import threading
import traceback
from collections.abc import Callable

SERVERS, TOPIC = sys.argv[1:3]


def say(line: str) -> None:
    """Print a line in one write, so that two threads' lines cannot mix."""
    os.write(1, f"{line}\n".encode())


def serve(consume: Callable[[], None], send: Callable[[str, list[bytes]], None], failure: type[Exception]) -> None:
    """Run consume beside a call of send(codec, values) for each request."""

    def crash(args: threading.ExceptHookArgs) -> None:
        traceback.print_exception(args.exc_value)
        os._exit(1)

    threading.excepthook = crash
    threading.Thread(target=consume, daemon=True).start()
    for line in sys.stdin:
        codec, *values = line.split()
        try:
            send(codec, [value.encode() for value in values])
            say("acked")
        except failure as error:
            say(f"failed {error!r}")
