package node

import (
	"context"

	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/controller/raft"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// startController makes the node a candidate for controller, if it has the role.
func (n *Node) startController() error {
	if !n.opts.Config.Controller {
		return nil
	}
	open := n.openRaft
	if len(n.opts.Config.ZooKeeper.Servers) > 0 {
		open = n.openZooKeeper
	}
	store, err := open()
	if err != nil {
		return err
	}
	n.controller = quorum.NewServer(quorum.ServerOptions{
		Config: n.config.Load, Store: store, Dialer: n.toBrokers, ToBrokers: n.listenerDialer, Logger: n.opts.Logger,
	})
	n.onStop(n.controller.Close)
	n.api.Routes = append(n.api.Routes, n.controller.Routes()...)
	// A broker role replaces these two with ways that reach any controller.
	n.api.Controller = n.controller
	n.api.Quorum = func(context.Context) status.Quorum { return n.controller.Describe() }
	return nil
}

func (n *Node) openRaft() (quorum.Store, error) {
	options := raft.Options{
		Config: n.opts.Config, FS: n.opts.FS, Dialer: n.toControllers, Address: n.controllerAddress(),
		NewCluster: n.opts.NewCluster, OnFatal: n.end, Logger: n.opts.Logger,
	}
	if n.store != nil {
		options.ClusterID = n.store.ClusterID()
	}
	if n.opts.Config.Migrating {
		source, err := Ensemble(n.opts.Config, n.opts.Network, n.opts.Logger)
		if err != nil {
			return nil, err
		}
		options.Source = source
	}
	store, err := raft.Open(options)
	if err != nil {
		return nil, err
	}
	n.raft, n.stops = store, append(n.stops, store.Close)
	n.api.Routes = append(n.api.Routes, store.Routes()...)
	if !n.opts.Config.Broker {
		n.api.Image = store.Image
	}
	return store, nil
}
