package testkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/node"
)

// Node is one node of a Cluster, through any number of restarts.
type Node struct {
	ID int32
	// Addr is for clients, and empty on a node that is only a controller.
	// ControllerAddr is empty on a plain broker.
	Addr, ControllerAddr string
	// Dir holds server.properties, server.log and Data, the log directory.
	Dir, Data string
	// Disk holds Data under InMemory.
	Disk *vfs.Mem
	// Properties are read at every start.
	Properties map[string]string
	// Prefix is a command that replaces itself with the server's, such as
	// "ip netns exec NAME" or "prlimit --nofile=1024".
	Prefix []string
	// Program is what the next Start runs: at first the cluster's.
	Program Program

	cluster *Cluster
	current atomic.Pointer[instance]
}

// instance is one run of a node, as a process or inside this one.
type instance struct {
	pid    int
	server *node.Node

	kill      func()
	terminate func() error
	freeze    func(on bool) error

	ending atomic.Bool // It was asked to end.
	ended  <-chan struct{}
	exit   func() error // Valid once ended is closed.
}

func (p *instance) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Reserve is Cluster.Reserve, for Options.Configure to add listeners with.
func (n *Node) Reserve() (string, error) { return n.cluster.Reserve() }

// Start launches the node unless it is running, and does not wait for it to serve.
func (n *Node) Start() error {
	if n.Running() {
		return nil
	}
	start := n.startProcess
	if n.Program.inProcess {
		start = n.startInProcess
	}
	p, err := start()
	if err == nil {
		n.current.Store(p)
	}
	return err
}

// Running reports whether the node runs, frozen or not.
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
	return n.withLog(fmt.Errorf("node %d stopped by itself: %w", n.ID, cmp.Or(p.exit(), errors.New("exit status 0"))))
}

func (n *Node) withLog(err error) error {
	if n.Program.inProcess {
		return err
	}
	return fmt.Errorf("%w\n%s", err, n.LogTail(60))
}

// Kill is kill -9. It returns once the node has ended.
func (n *Node) Kill() {
	if p := n.current.Load(); n.Running() {
		p.ending.Store(true)
		p.kill()
		<-p.ended
	}
}

// Stop is SIGTERM. It returns once the node has ended.
func (n *Node) Stop(ctx context.Context) error {
	p := n.current.Load()
	if !n.Running() {
		return n.Failure()
	}
	p.ending.Store(true)
	if err := p.terminate(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return fmt.Errorf("node %d did not stop: %w", n.ID, ctx.Err())
	case <-p.ended:
	}
	// A JVM reports the signal even after a clean stop.
	if err := p.exit(); err != nil && n.Program.Name != "Kafka" {
		return n.withLog(fmt.Errorf("node %d: %w", n.ID, err))
	}
	return nil
}

// Wipe kills the node and leaves it a new, empty disk.
func (n *Node) Wipe(ctx context.Context) error {
	if n.Kill(); n.Disk != nil {
		n.Disk.Wipe()
		return nil
	}
	if err := os.RemoveAll(n.Data); err != nil {
		return err
	}
	return n.prepare(ctx)
}

// Freeze is SIGSTOP: the node goes silent, and keeps its connections.
func (n *Node) Freeze() error { return n.setFrozen(true) }

// Thaw undoes Freeze.
func (n *Node) Thaw() error { return n.setFrozen(false) }

func (n *Node) setFrozen(on bool) error {
	if !n.Running() {
		return fmt.Errorf("node %d is not running", n.ID)
	}
	return n.current.Load().freeze(on)
}
