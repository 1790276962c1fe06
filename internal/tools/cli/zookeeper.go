package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// orZooKeeper lets cmd find its brokers in ZooKeeper, as Kafka's tools once did.
func (c *connection) orZooKeeper(cmd *cobra.Command) *connection {
	flags := cmd.PersistentFlags()
	flags.Func("zookeeper", "find the brokers in the ZooKeeper at `host:port/chroot`, in place of --bootstrap-server", func(text string) error {
		if c.zookeeper = text; text == "" { // An unset shell variable must not select the default cluster.
			return errors.New("it is empty")
		}
		_, _, err := config.ParseZooKeeperConnect(text)
		return err
	})
	flags.StringVar(&c.zookeeperFile, "zk-tls-config-file", "", "a `file` with the zookeeper.ssl.* keys for --zookeeper")
	return c
}

// seedsFromZooKeeper returns the brokers' first listener that speaks the protocol.
func (c *connection) seedsFromZooKeeper(ctx context.Context, protocol string) ([]string, error) {
	cfg, err := c.zooKeeperSettings()
	if err != nil {
		return nil, err
	}
	ensemble, err := node.Ensemble(cfg, wire.TCP(), slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	endpoints, err := ensemble.Endpoints(ctx)
	if err == nil && len(endpoints) == 0 {
		err = fmt.Errorf("no broker is registered in ZooKeeper at %s: check the chroot, and that the cluster is running", ensemble)
	}
	if err != nil {
		return nil, cmp.Or[error](ctx.Err(), &exitError{exitUnreachable, err})
	}
	first := slices.IndexFunc(endpoints, func(e metadata.Endpoint) bool { return strings.EqualFold(e.Protocol, protocol) })
	if first < 0 {
		return nil, fmt.Errorf("no broker has a %s listener: give security.protocol=%s and its settings with --command-config", protocol, endpoints[0].Protocol)
	}
	var seeds []string
	for _, e := range endpoints {
		if e.Listener == endpoints[first].Listener {
			seeds = append(seeds, e.Address())
		}
	}
	return seeds, nil
}

// zooKeeperSettings reads the flags as a broker would read the same keys.
func (c *connection) zooKeeperSettings() (cfg *config.Node, err error) {
	if c.bootstrap != "" {
		return nil, usagef("give --bootstrap-server or --zookeeper, not both")
	}
	settings := map[string]string{}
	if c.zookeeperFile != "" {
		if settings, err = config.ReadProperties(c.zookeeperFile); err != nil {
			return nil, fmt.Errorf("read --zk-tls-config-file: %w", err)
		}
	}
	maps.DeleteFunc(settings, func(key, _ string) bool {
		return !strings.HasPrefix(key, "zookeeper.ssl.") && key != "tidemark.zookeeper.digest"
	})
	wait := strconv.FormatInt(ops.ReachTimeout.Milliseconds(), 10)
	maps.Copy(settings, map[string]string{
		"node.id": "0", "zookeeper.connect": c.zookeeper, "zookeeper.session.timeout.ms": wait, "zookeeper.connection.timeout.ms": wait,
		"log.dirs": "unused", // No node starts from these settings.
	})
	cfg, _, err = config.FromMap(settings)
	return cfg, err
}

func (a *app) migrateCommand() *cobra.Command {
	var finalize bool
	cmd := &cobra.Command{
		Use:   "migrate-to-raft (server.properties | old.properties new.properties)",
		Short: "Move a cluster's metadata from ZooKeeper to Raft",
		Long: `Move a cluster's metadata from ZooKeeper to Raft. The znodes stay, but no broker
runs on them again.

With one file, of any node, check that a running cluster is ready: its brokers and
new controllers all have zookeeper.metadata.migration.enable=true, and reach each
other. --finalize then makes the move, which cannot be undone.

With two files, move a stopped cluster. The old file is any broker's, and says how
to reach ZooKeeper. The new one is that of a first voter of the Raft quorum; run
this on its machine. Then start every node with its new file.`,
		Example: `  tidemark migrate-to-raft server.properties --finalize
  tidemark migrate-to-raft zookeeper-mode.properties raft-mode.properties`,
		Args: func(cmd *cobra.Command, files []string) error {
			if len(files) == 1 || finalize {
				return needsArgs(1)(cmd, files)
			}
			return needsArgs(2)(cmd, files)
		},
		RunE: func(cmd *cobra.Command, files []string) error {
			if len(files) == 1 {
				return a.migrateRunning(cmd.Context(), files[0], finalize)
			}
			// A KAFKA_ variable could be meant for only one of the two files.
			environ := slices.DeleteFunc(slices.Clone(a.Environ), func(v string) bool { return strings.HasPrefix(v, "KAFKA_") })
			old, _, err := config.Load(files[0], nil, environ)
			if err != nil {
				return err
			}
			next, _, err := config.Load(files[1], nil, environ)
			if err != nil {
				return err
			}
			logger := slog.New(slog.NewTextHandler(a.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
			image, err := node.MigrateToRaft(cmd.Context(), old, node.Options{Config: next, FS: vfs.OS(), Network: wire.TCP(), Logger: logger})
			if err != nil {
				return err
			}
			a.result(map[string]any{"clusterId": image.ClusterID, "topics": image.NumTopics(), "partitions": image.NumPartitions()}, func() {
				a.out.Printf("Moved cluster %s, with %s and %s, to controller %d.\nStart every node with its Raft settings.\n",
					image.ClusterID, english.Plural(image.NumTopics(), "topic", ""), english.Plural(image.NumPartitions(), "partition", ""), next.ID)
			})
			return nil
		},
	}
	cmd.Flags().BoolVar(&finalize, "finalize", false, "move the running cluster, for good")
	return cmd
}
