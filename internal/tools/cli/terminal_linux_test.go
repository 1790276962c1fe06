package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// atTerminal runs a command on a pseudo-terminal, at which the user types typed.
// All that the terminal shows is returned as standard output.
func (s shell) atTerminal(line, typed string, environ ...string) outcome {
	s.t.Helper()
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	testkit.Check(s.t, err)
	defer user.Close()
	testkit.Check(s.t, unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(user.Fd()), unix.TIOCGPTN)
	testkit.Check(s.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	testkit.Check(s.t, err)
	_, err = user.WriteString(typed)
	testkit.Check(s.t, err)

	shown := make(chan []byte)
	go func() {
		text, _ := io.ReadAll(user) // It ends in an error when the terminal closes.
		shown <- text
	}()
	ctx, cancel := context.WithTimeout(s.t.Context(), testTimeout)
	defer cancel()
	code := Run(ctx, Env{Args: strings.Fields("tidemark " + line), Environ: append(environ, s.environ...), Stdin: terminal, Stdout: terminal, Stderr: terminal})
	terminal.Close()
	return outcome{t: s.t, line: line, stdout: string(<-shown), code: code}
}

func TestATerminalGetsColourBarsAndQuestions(t *testing.T) {
	t.Parallel()
	sh := through(t, tidemarktest.Start(t, tidemarktest.Config{}), 1)
	sh.run("topics --create --topic t1 --replica-assignment 1,1,1").ok()
	sh.run("topics --create --topic t2 --replica-assignment 1").ok()
	sh.piping("\x1b]0;title\x07\n").run("produce --topic t2").ok()

	sh.until("status", "is healthy")
	sh.atTerminal("status", "").ok("\x1b[32mhealthy\x1b[0m")
	sh.atTerminal("status", "", "NO_COLOR=1").ok("is healthy").omits("\x1b")
	sh.atTerminal("consume --topic t2 --from-beginning --max-messages 1", "").ok(`\x1b]0;title\a`).omits("\x1b")

	sh.atTerminal("rebalance", "\n").exits(exitFailed, "Really move 2 partitions? [y/N]", "nothing was changed")
	sh.atTerminal("rebalance", "y\n").ok("2/2 moved", "Done")
	sh.atTerminal("topics --delete --topic t.", "no\n").exits(exitFailed, "t1", "t2", "Really delete 2 topics?")
	sh.atTerminal("topics --delete --topic t.", "yes\n").ok()
	sh.run("topics --list").prints("")
}
