package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/migration"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/controller/raft"
	"github.com/tidemark-log/tidemark/internal/controller/zookeeper"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// Ensemble returns the ZooKeeper that the settings name, also if the cluster is to move from it.
func Ensemble(cfg *config.Node, network wire.Network, logger *slog.Logger) (e zookeeper.Ensemble, err error) {
	const prefix = "zookeeper."
	e = zookeeper.Ensemble{ZooKeeper: cfg.ZooKeeper, Network: network, Logger: logger}
	if len(cfg.MigrationServers) > 0 {
		e.Servers = cfg.MigrationServers
	}
	if e.TLS {
		e.Secure, err = auth.ClientTLS(auth.Properties{Prefix: prefix, Values: cfg.Raw(prefix)}, logger)
	}
	return e, err
}

func (n *Node) openZooKeeper() (quorum.Store, error) {
	ensemble, err := Ensemble(n.opts.Config, n.opts.Network, n.opts.Logger)
	if err != nil {
		return nil, err
	}
	options := zookeeper.Options{
		Ensemble: ensemble, Config: n.opts.Config, ClusterID: n.store.ClusterID(), Image: n.image.Load,
		Dialer: n.toBrokers, OnFatal: n.end,
	}
	if n.opts.Config.Migrating {
		options.CheckMigration = func(ctx context.Context, clusterID string) migration.Report {
			return raft.CheckMigration(ctx, n.toControllers, n.opts.Config.Quorum, clusterID)
		}
	}
	store := zookeeper.New(options)
	n.onStop(store.Close)
	n.registry = store
	return store, nil
}

// MigrateToRaft gives the metadata of a stopped cluster, from the ZooKeeper that
// old names, to the Raft controller that opts describe, and returns it.
func MigrateToRaft(ctx context.Context, old *config.Node, opts Options) (moved *metadata.Image, err error) {
	next := opts.Config
	first := slices.ContainsFunc(next.Quorum.Voters, func(v config.Voter) bool { return v.ID == next.ID })
	switch {
	case len(old.ZooKeeper.Servers) == 0:
		return nil, errors.New("the old settings must use zookeeper.connect")
	case len(next.ZooKeeper.Servers) > 0:
		return nil, errors.New("the new settings must not use zookeeper.connect")
	case !first && !next.Standalone():
		return nil, fmt.Errorf("the new settings must be those of a first voter, and node %d is none", next.ID)
	}
	ensemble, err := Ensemble(old, opts.Network, opts.Logger)
	if err != nil {
		return nil, err
	}
	err = ensemble.Export(ctx, func(image *metadata.Image) error {
		if next.ClusterID != "" && next.ClusterID != image.ClusterID {
			return fmt.Errorf("the new settings name cluster %s, but ZooKeeper holds cluster %s", next.ClusterID, image.ClusterID)
		}
		moved = image
		return raft.Seed(opts.FS, next.MetadataDir, image)
	})
	return moved, err
}
