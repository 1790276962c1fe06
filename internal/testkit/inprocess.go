package testkit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// InProcess runs the nodes inside this process, on loopback ports and real files
// that are never synced.
func InProcess() Program { return Program{Name: "Tidemark", inProcess: true} }

// InMemory runs the nodes inside this process, on Cluster.Net and Node.Disk. It
// suits testing/synctest. Node 1 is the host "node1".
func InMemory() Program { return Program{Name: "Tidemark", inProcess: true, inMemory: true} }

// host is a network whose sockets can all be closed at once.
type host interface {
	wire.Network
	Kill()
}

func (n *Node) startInProcess() (*instance, error) {
	c := n.cluster
	cfg, notices, err := config.FromMap(n.Properties)
	if err != nil {
		return nil, err
	}
	opts := node.Options{Config: cfg, Logger: c.opts.Logger.With("node", n.ID)}
	for _, notice := range notices {
		opts.Logger.Log(context.Background(), notice.Level, notice.Message)
	}
	var network host
	if n.Program.inMemory {
		network, opts.FS = c.Net.Host(c.opts.Host(n.ID)), n.Disk.Mount()
	} else {
		for _, l := range cfg.Listeners {
			c.Faults.Assign(l.Advertised, n.ID)
		}
		network, opts.FS, opts.NewCluster = c.Faults.Host(n.ID), unsyncedFS{vfs.OS()}, n.current.Load() == nil
	}
	opts.Network = network
	server, err := node.Start(opts)
	if err != nil {
		return nil, err
	}
	freeze := func(on bool) error { c.Faults.SetPaused(n.ID, on); return nil }
	if n.Program.inMemory {
		freeze = func(bool) error { return errors.New("pause a node in memory with Cluster.Net") }
	}
	return &instance{
		server: server, ended: server.Done(), exit: server.Stop, freeze: freeze,
		kill:      func() { network.Kill(); server.Kill(); c.Faults.SetPaused(n.ID, false) },
		terminate: func() error { c.Faults.SetPaused(n.ID, false); go server.Stop(); return nil }, //nolint:errcheck // exit returns it.
	}, nil
}

// Server returns the latest run of a node inside this process.
func (n *Node) Server() *node.Node { return n.current.Load().server }

// Image returns the metadata that a node inside this process has acted on.
func (n *Node) Image() *metadata.Image { return n.Server().Image() }

// AwaitReady waits until a node inside this process serves clients.
func (n *Node) AwaitReady(ctx context.Context) error {
	if err := n.Server().AwaitReady(ctx); err != nil {
		return fmt.Errorf("node %d did not join the cluster: %w", n.ID, err)
	}
	return nil
}

// awaitImages is AwaitBrokers for nodes inside this process. It needs no client.
func (c *Cluster) awaitImages(ctx context.Context) error {
	running := slices.DeleteFunc(c.Brokers(), func(n *Node) bool { return !n.Running() })
	for _, n := range running {
		if err := n.AwaitReady(ctx); err != nil {
			return err
		}
	}
	return c.Await(ctx, func() error {
		for _, n := range running {
			for _, other := range running {
				if !n.Image().Broker(other.ID).Active() {
					return fmt.Errorf("broker %d does not list broker %d", n.ID, other.ID)
				}
			}
		}
		return nil
	})
}

// keptLines is how much of the in-process nodes' log a failed test shows.
const keptLines = 150

// logTail keeps the last lines that a slog handler wrote.
type logTail struct {
	mu    sync.Mutex
	lines []string
}

func (l *logTail) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines[max(0, len(l.lines)+1-keptLines):], string(line))
	return len(line), nil
}

func (l *logTail) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "")
}
