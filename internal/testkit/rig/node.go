package rig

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
	"sync/atomic"
	"syscall"
	"time"
)

// Node is one node of a Cluster, through any number of restarts.
type Node struct {
	ID int32
	// Addr is for clients, and empty on a node that is only a controller.
	// ControllerAddr is empty on a plain broker.
	Addr, ControllerAddr string
	// Dir holds server.properties, server.log and Data, the log directory.
	Dir, Data string
	// Properties is written to server.properties at every start.
	Properties map[string]string
	// Prefix is a command that replaces itself with the server's, such as
	// "ip netns exec NAME" or "prlimit --nofile=1024".
	Prefix []string
	// Program is what the next Start runs: at first the cluster's.
	Program Program

	cluster *Cluster
	current atomic.Pointer[process]
}

type process struct {
	*os.Process
	ending atomic.Bool // We asked it to end.
	ended  chan struct{}
	exit   error // Set before ended is closed.
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Reserve is Cluster.Reserve, for Options.Configure to add listeners with.
func (n *Node) Reserve() (string, error) { return n.cluster.Reserve() }

func (n *Node) writeProperties() (string, error) {
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(n.Properties)) {
		text = fmt.Appendf(text, "%s=%s\n", key, n.Properties[key])
	}
	file := filepath.Join(n.Dir, "server.properties")
	return file, errors.Join(os.MkdirAll(n.Dir, 0o755), os.WriteFile(file, text, 0o644))
}

func (n *Node) prepare(ctx context.Context) error {
	file, err := n.writeProperties()
	if format := n.Program.format; err == nil && format != nil {
		err = Quietly(Command(ctx, append(slices.Clone(format), file)...))
	}
	return err
}

// Start launches the node unless it is running, and does not wait for it to serve.
func (n *Node) Start() error {
	if n.Running() {
		return nil
	}
	file, err := n.writeProperties()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(n.Dir, "server.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := Command(context.Background(), slices.Concat(n.Prefix, n.Program.server, []string{file})...)
	cmd.Stdout, cmd.Stderr = log, log
	// Tidemark would take these for settings.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KAFKA_") })
	if err := cmd.Start(); err != nil {
		return err
	}
	p := &process{Process: cmd.Process, ended: make(chan struct{})}
	n.current.Store(p)
	go func() {
		p.exit = cmd.Wait()
		close(p.ended)
	}()
	return nil
}

// Running reports whether the node has a process, frozen or not.
func (n *Node) Running() bool {
	p := n.current.Load()
	return p != nil && !p.hasEnded()
}

// Failure returns an error, with the end of the log, if the node has ended
// without being asked to.
func (n *Node) Failure() error {
	p := n.current.Load()
	if p == nil || !p.hasEnded() || p.ending.Load() {
		return nil
	}
	return fmt.Errorf("node %d ended by itself (%v):\n%s", n.ID, p.exit, n.LogTail(60)) //nolint:errorlint // The exit may be nil.
}

// Kill is kill -9. It returns once the process has gone.
func (n *Node) Kill() {
	if p := n.current.Load(); n.Running() {
		p.ending.Store(true)
		_ = p.Kill() // It fails only if the process has just ended.
		<-p.ended
	}
}

// Stop sends SIGTERM and waits for the process to end.
func (n *Node) Stop(ctx context.Context) error {
	p := n.current.Load()
	if !n.Running() {
		return n.Failure()
	}
	p.ending.Store(true)
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return fmt.Errorf("node %d did not stop: %w", n.ID, ctx.Err())
	case <-p.ended:
	}
	// A JVM reports the signal even after a clean stop.
	if p.exit != nil && n.Program.Name != "Kafka" {
		return fmt.Errorf("node %d: %w:\n%s", n.ID, p.exit, n.LogTail(60))
	}
	return nil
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
	if exit, ok := errors.AsType[*exec.ExitError](p.exit); ok {
		return exit.ExitCode(), nil
	}
	return 0, p.exit
}

// Wipe kills the node and leaves it a new, empty disk.
func (n *Node) Wipe(ctx context.Context) error {
	n.Kill()
	if err := os.RemoveAll(n.Data); err != nil {
		return err
	}
	return n.prepare(ctx)
}

// Freeze stops the process without closing its connections.
func (n *Node) Freeze() error { return suspend(n.PID(), true) }

// Thaw undoes Freeze.
func (n *Node) Thaw() error { return suspend(n.PID(), false) }

// PID returns the id of the node's process, or 0 if it is not running.
func (n *Node) PID() int {
	if !n.Running() {
		return 0
	}
	return n.current.Load().Pid
}

// Usage is what a process has consumed since it started.
type Usage struct {
	CPU time.Duration
	// Resident and PeakResident are in bytes.
	Resident, PeakResident int64
	OpenFiles              int
}

// Usage measures the running process.
func (n *Node) Usage() (Usage, error) { return Measure(n.PID()) }

// LogTail returns the last lines that the node has printed, over all its lives.
func (n *Node) LogTail(lines int) string {
	log, err := os.ReadFile(filepath.Join(n.Dir, "server.log"))
	if err != nil {
		return err.Error()
	}
	all := slices.Collect(bytes.Lines(log))
	return string(slices.Concat(all[max(0, len(all)-lines):]...))
}
