//go:build unix

package test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/freeport"
	"github.com/tidemark-log/tidemark/internal/rig"
)

// onOtherPorts lets the README's commands run as they are written, where
// something else may have port 9092.
const onOtherPorts = `set -e
export TIDEMARK_BOOTSTRAP_SERVER=127.0.0.1:$PORT
tidemark() { if [ "$1" = dev ]; then "$BINARY" "$@" --port "$PORT"; else "$BINARY" "$@"; fi; }
`

func TestTheTourInTheReadmeLosesNothing(t *testing.T) {
	binary, err := rig.Binary(t.Context())
	rig.Check(t, err)
	ctx, dir := rig.Context(t), t.TempDir()
	port := fmt.Sprint(freeport.Range(0, 1, 2, 100, 101, 102, 103, 104))

	dev := rig.Command(ctx, binary, "dev", "--port", port)
	dev.Dir = dir
	greeting, err := dev.StdoutPipe()
	rig.Check(t, err)
	rig.Check(t, dev.Start())
	defer func() {
		rig.Check(t, dev.Process.Signal(os.Interrupt))
		rig.Check(t, dev.Wait())
	}()
	_, err = bufio.NewReader(greeting).ReadString('\n')
	rig.Check(t, err)

	tour := captures(`(?s)## Kill a leader(.*?)\n## `, text(t, "../README.md"))[0]
	shell := rig.Command(ctx, "sh", "-c", onOtherPorts+strings.Join(captures("(?s)```sh\n(.*?)```", tour), ""))
	shell.Dir, shell.Env = dir, append(os.Environ(), "PORT="+port, "BINARY="+binary)
	if out := rig.Run(t, shell).OK(t); !strings.Contains(out, "Leader: 3") || !strings.HasSuffix(out, "nothing lost\n") {
		t.Errorf("the tour printed:\n%s", out)
	}
}
