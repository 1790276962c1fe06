package dev

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/tools/faultnet"
)

// member is one of the cluster's nodes, through any number of restarts.
type member struct {
	config  *config.Node
	logger  *slog.Logger
	network *faultnet.Network

	mu      sync.Mutex // orders starts and stops
	host    *faultnet.Host
	running atomic.Pointer[node.Node] // nil while it is down
}

var errDown = errors.New("it is not running")

func (m *member) frozen() bool { return m.network.Paused(m.config.ID) }

func (m *member) do(action Action) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, id := m.running.Load(), m.config.ID
	switch {
	case !slices.Contains([]Action{StopNode, KillNode, FreezeNode, StartNode}, action):
		return fmt.Errorf("%q is no action; use stop, kill, freeze or start", action)
	case n == nil && action == StartNode:
		return m.start()
	case n == nil:
		return fmt.Errorf("node %d: %w", id, errDown)
	case action == StartNode && !m.frozen():
		return fmt.Errorf("node %d is running already", id)
	case action == KillNode:
		m.running.Store(nil)
		m.host.Kill()
		n.Kill()
	}
	if m.network.SetPaused(id, action == FreezeNode); action == StopNode {
		m.running.Store(nil)
		return n.Stop()
	}
	return nil
}

func (m *member) start() error {
	host := m.network.Host(m.config.ID)
	n, err := node.Start(node.Options{Config: m.config, FS: vfs.OS(), Network: host, Logger: m.logger, NewCluster: m.host == nil, SchemaRegistry: true})
	if err == nil {
		m.host = host
		m.running.Store(n)
	}
	return err
}

func (c *Cluster) startNodes(ctx context.Context, layout config.Layout, logger *slog.Logger) error {
	network := faultnet.New()
	for _, placement := range layout.Nodes {
		settings := layout.Settings(placement)
		// Few enough events to follow by eye, and leaders that return while one watches.
		settings["offsets.topic.num.partitions"], settings["transaction.state.log.num.partitions"] = "3", "3"
		settings["leader.imbalance.check.interval.seconds"], settings["group.initial.rebalance.delay.ms"] = "30", "0"
		cfg, _, err := config.FromMap(settings)
		if err != nil {
			return err
		}
		m := &member{config: cfg, logger: logger.With("node", cfg.ID), network: network}
		c.nodes = append(c.nodes, m)
		if err := m.do(StartNode); err != nil {
			return err
		}
	}
	for _, m := range c.nodes {
		if err := m.running.Load().AwaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// stopNodes stops all running nodes at once.
func (c *Cluster) stopNodes() error {
	errs := make([]error, len(c.nodes))
	var stops sync.WaitGroup
	for i, m := range c.nodes {
		stops.Go(func() {
			if err := m.do(StopNode); !errors.Is(err, errDown) {
				errs[i] = err
			}
		})
	}
	stops.Wait()
	return errors.Join(errs...)
}
