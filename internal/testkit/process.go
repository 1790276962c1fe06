package testkit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

func (n *Node) writeProperties() (string, error) {
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(n.Properties)) {
		text = fmt.Appendf(text, "%s=%s\n", key, n.Properties[key])
	}
	file := filepath.Join(n.Dir, "server.properties")
	return file, errors.Join(os.MkdirAll(n.Dir, 0o755), os.WriteFile(file, text, 0o644))
}

func (n *Node) prepare(ctx context.Context) error {
	if n.Program.inProcess {
		return nil
	}
	file, err := n.writeProperties()
	if format := n.Program.format; err == nil && format != nil {
		err = Quietly(Command(ctx, append(slices.Clone(format), file)...))
	}
	return err
}

func (n *Node) startProcess() (*instance, error) {
	file, err := n.writeProperties()
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(filepath.Join(n.Dir, "server.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := Command(context.Background(), slices.Concat(n.Prefix, n.Program.server, []string{file})...)
	cmd.Stdout, cmd.Stderr = log, log
	// Tidemark would take these for settings.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KAFKA_") })
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	var exit error
	ended := make(chan struct{})
	go func() {
		exit = cmd.Wait()
		close(ended)
	}()
	return &instance{
		pid: cmd.Process.Pid, ended: ended, exit: func() error { return exit },
		kill:      func() { _ = cmd.Process.Kill() }, // It fails only if the process has just ended.
		terminate: func() error { return cmd.Process.Signal(syscall.SIGTERM) },
		freeze:    func(on bool) error { return suspend(cmd.Process, on) },
	}, nil
}

// AwaitExit waits for the node to end by itself, which is then no Failure, and
// returns its exit code.
func (n *Node) AwaitExit(ctx context.Context) (int, error) {
	p := n.current.Load()
	select {
	case <-ctx.Done():
		return 0, fmt.Errorf("node %d did not end: %w", n.ID, ctx.Err())
	case <-p.ended:
	}
	p.ending.Store(true)
	if exit, ok := errors.AsType[*exec.ExitError](p.exit()); ok {
		return exit.ExitCode(), nil
	}
	return 0, p.exit()
}

// PID returns the id of the node's process, or 0 if it is not running.
func (n *Node) PID() int {
	if !n.Running() {
		return 0
	}
	return n.current.Load().pid
}

// Usage measures the running process.
func (n *Node) Usage() (testutil.Usage, error) { return testutil.Measure(n.PID()) }

// LogTail returns the last lines that the node's processes have printed.
func (n *Node) LogTail(lines int) string {
	log, err := os.ReadFile(filepath.Join(n.Dir, "server.log"))
	if err != nil {
		return err.Error()
	}
	all := slices.Collect(bytes.Lines(log))
	return string(slices.Concat(all[max(0, len(all)-lines):]...))
}

// Command is exec.CommandContext for a process that must not outlive this one.
func Command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	dieWithParent(cmd)
	return cmd
}

// Quietly runs a command, and shows its output only in the error if it fails.
func Quietly(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
