// Package local runs a cluster's nodes inside one process, on real sockets and
// files, and lets its owner stop, kill, pause and isolate them. It is what
// `tidemark dev` and package tidemarktest are made of.
//
// Each member has a lock that orders its starts and stops. The switchboard's
// lock guards the faults, and is never held while waiting.
package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/node"
)

// Cluster is a set of nodes, each running or not.
type Cluster struct {
	board  *switchboard
	logger *slog.Logger
	fs     vfs.FS

	mu      sync.Mutex
	members []*member
}

type member struct {
	config *config.Node
	mu     sync.Mutex
	hasRun bool
	life   atomic.Pointer[life] // nil while it is down
}

// life is one run of a node.
type life struct {
	node *node.Node
	plug *plug
}

// New returns a cluster of no nodes.
func New(logger *slog.Logger) *Cluster {
	return &Cluster{board: newSwitchboard(), logger: logger, fs: vfs.OS()}
}

// Add takes in a node, without starting it.
func (c *Cluster) Add(settings map[string]string) (*config.Node, error) {
	cfg, notices, err := config.FromMap(settings)
	if err != nil {
		return nil, err
	}
	for _, notice := range notices {
		c.logger.Log(context.Background(), notice.Level, notice.Message, "node", cfg.ID)
	}
	for _, l := range cfg.Listeners {
		c.board.assign(l.Advertised, cfg.ID)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, &member{config: cfg})
	return cfg, nil
}

func (c *Cluster) all() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members[:len(c.members):len(c.members)]
}

// IDs returns the nodes' ids, in the order of Add.
func (c *Cluster) IDs() []int32 {
	var ids []int32
	for _, m := range c.all() {
		ids = append(ids, m.config.ID)
	}
	return ids
}

func (c *Cluster) member(id int32) (*member, error) {
	for _, m := range c.all() {
		if m.config.ID == id {
			return m, nil
		}
	}
	return nil, fmt.Errorf("there is no node %d; the nodes are %v", id, c.IDs())
}

// Node returns a node that is running, or nil.
func (c *Cluster) Node(id int32) *node.Node {
	if m, err := c.member(id); err == nil {
		if l := m.life.Load(); l != nil {
			return l.node
		}
	}
	return nil
}

// Failures says why nodes have stopped by themselves. Such a node counts as
// running until Stop or Kill.
func (c *Cluster) Failures() error {
	var errs []error
	for _, m := range c.all() {
		l := m.life.Load()
		if l == nil {
			continue
		}
		select {
		case <-l.node.Done():
			if err := l.node.Stop(); err != nil {
				errs = append(errs, fmt.Errorf("node %d stopped by itself: %w", m.config.ID, err))
			}
		default:
		}
	}
	return errors.Join(errs...)
}

// Start starts a node that is down, and returns while it joins the cluster.
func (c *Cluster) Start(id int32) error {
	m, err := c.member(id)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.life.Load() != nil {
		return fmt.Errorf("node %d is running already", id)
	}
	plug := c.board.plug(id)
	n, err := node.Start(node.Options{Config: m.config, FS: c.fs, Network: plug, Logger: c.logger.With("node", id), NewCluster: !m.hasRun})
	if err == nil {
		m.hasRun = true
		m.life.Store(&life{node: n, plug: plug})
	}
	return err
}

// Stop stops a node in good order, as SIGTERM would.
func (c *Cluster) Stop(id int32) error {
	return c.end(id, func(l *life) error {
		c.board.setPaused(id, false)
		return l.node.Stop()
	})
}

// Kill stops a node as kill -9 would. Its sockets close before it can say more.
func (c *Cluster) Kill(id int32) error {
	return c.end(id, func(l *life) error {
		l.plug.pull()
		l.node.Kill()
		c.board.setPaused(id, false)
		return nil
	})
}

var errDown = errors.New("it is not running")

func (c *Cluster) end(id int32, how func(*life) error) error {
	m, err := c.member(id)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.life.Swap(nil)
	if l == nil {
		return fmt.Errorf("node %d: %w", id, errDown)
	}
	return how(l)
}

// Pause makes a node silent, as if frozen, or lets it go on. While paused it
// keeps its connections, but neither hears nor answers anybody.
func (c *Cluster) Pause(id int32, paused bool) error {
	if _, err := c.member(id); err != nil {
		return err
	}
	if c.Node(id) == nil {
		return fmt.Errorf("node %d: %w", id, errDown)
	}
	c.board.setPaused(id, paused)
	return nil
}

// Isolate cuts a node off from all other nodes, or joins it up again. Clients
// still reach it.
func (c *Cluster) Isolate(id int32, isolated bool) error {
	_, err := c.member(id)
	if err == nil {
		c.board.setIsolated(id, isolated)
	}
	return err
}

// Reachable reports whether a node is running, and neither paused nor isolated.
func (c *Cluster) Reachable(id int32) bool { return c.Node(id) != nil && c.board.healthy(id) }

// Paused reports whether a node is paused.
func (c *Cluster) Paused(id int32) bool { return c.board.isPaused(id) }

// EndAll applies Stop or Kill to every running node, all at once.
func (c *Cluster) EndAll(how func(id int32) error) error {
	ids := c.IDs()
	errs := make([]error, len(ids))
	var wg sync.WaitGroup
	for i, id := range ids {
		wg.Go(func() {
			if err := how(id); !errors.Is(err, errDown) {
				errs[i] = err
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}
