package cli

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/base/version"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

func (a *app) serverCommand() *cobra.Command {
	var overrides []string
	var verbose bool
	cmd := &cobra.Command{
		Use:   "server [server.properties]",
		Short: "Run one node",
		Long: `Run one node from Kafka's settings. KAFKA_* environment variables override the
file, and --override overrides both. With no quorum named, the node is a cluster
of one. SIGTERM or Ctrl-C hands its leaderships to other brokers and stops it.
SIGHUP reads the file again, and applies the keys that need no restart.`,
		Example: `  tidemark server server.properties
  tidemark server server.properties --override node.id=2 --override log.dirs=/var/lib/tidemark`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.runServer(cmd.Context(), strings.Join(args, ""), overrides, a.nodeLogger(verbose))
		},
	}
	cmd.Flags().StringArrayVar(&overrides, "override", nil, "set `key=value`, in place of the file's value")
	cmd.Flags().BoolVar(&verbose, "verbose", false, "log debugging detail too")
	return cmd
}

func (a *app) runServer(ctx context.Context, path string, overrides []string, logger *slog.Logger) error {
	var hangups <-chan os.Signal
	if a.Daemonize != nil {
		hangups = a.Daemonize()
	}
	cfg, notices, err := config.Load(path, overrides, a.Environ)
	if err != nil {
		return nameUser(err)
	}
	logger = logger.With("node", cfg.ID)
	logger.Info("Tidemark is starting", "version", version.String())
	logNotices(ctx, logger, notices)
	n, err := node.Start(node.Options{Config: cfg, FS: vfs.OS(), Network: wire.TCP(), Logger: logger})
	if err != nil {
		return nameUser(err)
	}
	for running := true; running; {
		select {
		case <-hangups:
			if cfg, notices, err = config.Load(path, overrides, a.Environ); err != nil {
				logger.Error("The settings cannot be reloaded, and stay as they were. The node would not start with them.", "error", err)
				continue
			}
			logNotices(ctx, logger, notices)
			n.Reload(cfg)
		case <-ctx.Done():
			running = false
		case <-n.Done():
			running = false
		}
	}
	if err := n.Stop(); err != nil {
		return err
	}
	logger.Info("Tidemark has stopped")
	return nil
}

// nameUser adds the cure to a denied permission, which is common with volumes that were
// made for Kafka's images. It goes by the text, as a failed directory's error keeps no cause.
func nameUser(err error) error {
	if user := os.Getuid(); user > 0 && strings.Contains(err.Error(), fs.ErrPermission.Error()) {
		return fmt.Errorf("%w\nthe node runs as user %d: if its files belong to another, chown them, or run it as that user", err, user)
	}
	return err
}

func logNotices(ctx context.Context, logger *slog.Logger, notices []config.Notice) {
	for _, notice := range notices {
		logger.Log(ctx, notice.Level, notice.Message)
	}
}

// nodeLogger writes to standard error: key=value lines, or JSON under --json.
// Both formats quote control characters.
func (a *app) nodeLogger(verbose bool) *slog.Logger {
	options := &slog.HandlerOptions{}
	if verbose {
		options.Level = slog.LevelDebug
	}
	if a.json {
		return slog.New(slog.NewJSONHandler(a.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(a.Stderr, options))
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the release and the commit",
		Example: "  tidemark version",
		Args:    noArgs,
		RunE: func(*cobra.Command, []string) error {
			a.result(map[string]string{"version": version.String()}, func() { a.out.Printf("tidemark %s\n", version.String()) })
			return nil
		},
	}
}
