package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/zookeeper"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// migrateRunning checks, or finalizes, the move of a running cluster from ZooKeeper to Raft.
func (a *app) migrateRunning(ctx context.Context, file string, finalize bool) error {
	cfg, _, err := config.Load(file, nil, a.Environ)
	if err != nil {
		return err
	}
	if !cfg.Migrating {
		return usagef("%s lacks zookeeper.metadata.migration.enable=true: name the file of a node that is prepared for the move or, for a stopped cluster, an old file and a new one", file)
	}
	ensemble, err := node.Ensemble(cfg, wire.TCP(), slog.New(slog.NewTextHandler(a.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	if err != nil {
		return err
	}
	image, err := ensemble.Finalize(ctx, !finalize)
	if errors.Is(err, zookeeper.ErrNotReady) {
		a.printError(err)
		return &exitError{code: exitNo}
	} else if err != nil {
		return err
	}
	outcome := fmt.Sprintf("Cluster %s is ready to move to Raft. Add --finalize to move it, which cannot be undone.", image.ClusterID)
	if finalize {
		outcome = fmt.Sprintf("Cluster %s has left ZooKeeper. When `tidemark status` shows an active voter, restart the nodes without the ZooKeeper settings.", image.ClusterID)
	}
	a.result(map[string]any{"clusterId": image.ClusterID, "finalized": finalize}, func() { a.out.Printf("%s\n", outcome) })
	return nil
}
