package node

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/monitor"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// openStorage comes first in Start: its lock keeps a second process from doing
// anything at all.
func (n *Node) openStorage() (err error) {
	cfg := n.opts.Config
	if !cfg.Broker {
		return nil
	}
	n.store, err = storage.Open(storage.Options{
		FS: n.opts.FS, Dirs: cfg.LogDirs, NodeID: cfg.ID, OnSync: n.timings.Fsync, Logger: n.opts.Logger,
		MaxOpenFiles: cfg.Log.MaxOpenFiles, MaxProducers: cfg.Log.MaxProducers,
		RecallIdentity: n.recallIdentity,
		Cordoned:       func(dir string) bool { return config.Cordons(n.config.Load().CordonedLogDirs, dir) },
		ProducerExpiry: func() time.Duration { return n.config.Load().Log.ProducerIDExpiration },
	})
	if err == nil {
		n.stops = append(n.stops, n.closeStorage)
	}
	return err
}

func (n *Node) closeStorage() error {
	switch {
	case errors.Is(context.Cause(n.life), errKilled):
		n.store.Abandon()
		return nil
	case n.client == nil:
		// Start failed, which leaves the last stop as clean as it was.
		return n.store.Close(n.store.CleanEpoch())
	default:
		return n.store.Close(n.client.CleanEpoch())
	}
}

func (n *Node) startBroker() error {
	cfg := n.opts.Config
	if !cfg.Broker {
		return nil
	}
	n.client = quorum.NewClient(quorum.ClientOptions{
		Config: cfg, Registration: n.registration(), ClusterID: n.store.ClusterID(), CleanEpoch: n.store.CleanEpoch(), Intact: n.intactDirectories(),
		Dialer: n.toControllers, Local: n.controller, Registry: n.registry, Copy: n.copy, OnImage: n.apply, OnFatal: n.end, Logger: n.opts.Logger,
	})
	n.schemas = n.newSchemaService()
	replicas := replica.NewManager(replica.Options{
		Config: n.config.Load, Store: n.store, Controller: n.client, Dialer: n.toBrokers, CheckSchemas: n.schemas.CheckBatch, Logger: n.opts.Logger,
		Bucket: n.bucket, RestoreBucket: n.restoreBucket,
	})
	n.onStop(replicas.Close)
	n.onStop(n.schemas.Close)

	n.api.Traffic, n.api.CheckListeners = new(monitor.Traffic), n.checkListeners
	n.api.Controller, n.api.Quorum = n.client, n.client.Describe
	n.api.Store, n.api.Replicas, n.api.ProducerIDs = n.store, replicas, txn.NewProducerIDs(cfg.ID, n.client)
	n.api.Routes = append(n.api.Routes, n.client.Routes()...)
	n.api.Routes = append(n.api.Routes, replicas.Routes()...)
	n.startCoordinators()

	n.onStop(n.client.Close) // before all that apply feeds
	return nil
}

func (n *Node) registration() metadata.Registration {
	cfg := n.opts.Config
	r := metadata.Registration{
		ID: cfg.ID, Rack: cfg.Rack, Endpoints: n.Endpoints(), InterBrokerListener: cfg.InterBrokerListener,
		Directories: map[string]string{}, Stated: map[string]string{},
	}
	for _, dir := range n.store.Dirs() {
		if dir.Err == nil {
			r.Directories[dir.Path] = metadata.FormatID(dir.ID)
		}
	}
	stated := cfg.Raw("")
	for _, key := range append(metadata.StatedKeys(), config.AuthorizerKey) {
		if value, ok := stated[key]; ok {
			r.Stated[key] = value
		}
	}
	if cfg.Remote.Enabled() {
		r.Stated[config.RemoteSystemKey] = "true"
	}
	return r
}

func (n *Node) intactDirectories() map[string]controller.Intact {
	intact := map[string]controller.Intact{}
	for _, dir := range n.store.Dirs() {
		if dir.Intact != nil {
			intact[metadata.FormatID(dir.ID)] = controller.Intact(*dir.Intact)
		}
	}
	return intact
}

// apply acts on new metadata. The image is published last, so that no client is
// sent to this broker for a partition that it does not lead yet.
func (n *Node) apply(image *metadata.Image, delta *metadata.Delta) {
	n.applying.Lock()
	defer n.applying.Unlock()
	n.applyLocked(image, delta)
}

func (n *Node) applyLocked(image *metadata.Image, delta *metadata.Delta) {
	first := n.image.Load().ClusterID == ""
	if first {
		if err := n.api.Guard.CheckCluster(image); err != nil {
			n.end(err)
			return
		}
		if err := n.store.BindCluster(image.ClusterID); err != nil {
			n.end(err)
			return
		}
	}
	if first || delta.Configs {
		n.config.Store(image.Settings(n.file))
		n.applyListeners(image)
	}
	n.store.SetLevel(image.Level())
	for _, c := range n.api.Coordinators {
		c.Observe(image, delta)
	}
	n.api.Replicas.Apply(image, delta)
	n.image.Store(image)
	n.schemas.Observe(image)
	if delta.Credentials {
		n.api.Guard.Revoke()
	}
}

// join returns once the node may serve clients.
func (n *Node) join() error {
	if n.client == nil {
		return nil
	}
	n.client.Start()
	return n.client.AwaitReady(n.life)
}
