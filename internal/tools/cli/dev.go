package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/tools/dev"
)

const (
	defaultDevPort = 9092
	// devBacklog bounds the events that wait for the terminal. The rest are only
	// in the log file.
	devBacklog = 256
)

func (a *app) devCommand() *cobra.Command {
	var port int
	var dir string
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a cluster of three nodes on this machine",
		Long: `Run three nodes on 127.0.0.1, with three copies of every record and two needed in
sync. Their data outlives the command. From another terminal, the subcommands
stop and start single nodes, while this one shows how the cluster reacts.`,
		Example: `  tidemark dev
  tidemark dev kill 2
  tidemark dev start 2`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if port < 1 || port > dev.MaxPort {
				return usagef("--port must be from 1 to %d", dev.MaxPort)
			}
			return a.runDev(cmd.Context(), dev.Ports(port), dir)
		},
	}
	cmd.PersistentFlags().IntVar(&port, "port", defaultDevPort, "first of the brokers' three ports; the cluster also uses a few from 100 above it")
	cmd.Flags().StringVar(&dir, "data", "tidemark-data", "`directory` for the nodes' data and log")
	cmd.AddCommand(
		a.devActionCommand(&port, dev.StopNode, "Stop a node after handing over its leaderships"),
		a.devActionCommand(&port, dev.KillNode, "Stop a node at once, as kill -9 would"),
		a.devActionCommand(&port, dev.FreezeNode, "Make a node go silent"),
		a.devActionCommand(&port, dev.StartNode, "Bring back a node that was stopped, killed or frozen"),
	)
	return cmd
}

func (a *app) devActionCommand(port *int, action dev.Action, short string) *cobra.Command {
	return &cobra.Command{
		Use: string(action) + " NODE", Short: short, Example: fmt.Sprintf("  tidemark dev %s 2", action),
		Args: needsArgs(1), ValidArgs: []string{"1", "2", "3"},
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := strconv.ParseInt(args[0], 10, 32)
			if err != nil || id < 1 || id > dev.Nodes {
				return usagef("%q is no node; give 1, 2 or 3", args[0])
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
			defer cancel()
			if err := dev.Order(ctx, dev.Ports(*port), action, int32(id)); err != nil {
				return err
			}
			a.result(map[string]any{"node": id, "action": action}, func() { a.out.Printf("Node %d: %s done.\n", id, action) })
			return nil
		},
	}
}

func (a *app) runDev(ctx context.Context, ports dev.Ports, dir string) error {
	logFile, err := openDevLog(dir)
	if err != nil {
		return fmt.Errorf("cannot keep data in %s; choose another directory with --data: %w", dir, err)
	}
	defer logFile.Close()
	dir = filepath.Dir(logFile.Name())
	events := make(chan slog.Record, devBacklog)
	logger := slog.New(slog.NewMultiHandler(slog.NewTextHandler(logFile, nil), event.Tap(func(_ event.Kind, r slog.Record) {
		select {
		case events <- r:
		default:
		}
	})))
	cluster, err := dev.Start(ctx, dev.Options{Ports: ports, Dir: dir, Logger: logger})
	if busy, ok := errors.AsType[dev.BusyError](err); ok {
		return fmt.Errorf("a port is taken; move the cluster with --port, such as --port %d: %w", (int(ports)+10000)%dev.MaxPort, busy)
	} else if err != nil {
		return err
	}
	a.printDevBanner(ports, dir)
	a.printEvents(ctx, events)
	a.log.Printf("Stopping.\n")
	return cluster.Stop()
}

func openDevLog(dir string) (*os.File, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o750)
	}
	if err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(dir, "tidemark.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func (a *app) printDevBanner(ports dev.Ports, dir string) {
	brokers, console, schemas := ports.Brokers(), "http://"+ports.Console(), "http://"+ports.SchemaRegistry()
	a.result(map[string]any{"brokers": brokers, "console": console, "schemaRegistry": schemas, "data": dir}, func() {
		at, portFlag := "", ""
		if ports != defaultDevPort {
			at, portFlag = fmt.Sprintf(" --bootstrap-server %s,%s", brokers[0], brokers[1]), fmt.Sprintf(" --port %d", ports)
		}
		a.out.Printf("%s: three nodes, three copies of every record, two needed in sync.\n\n", a.out.Good("Tidemark is running"))
		a.out.Printf("  Brokers  %s,%s,%s\n", brokers[0], brokers[1], brokers[2])
		a.out.Printf("  Console  %s\n", console)
		a.out.Printf("  Schemas  %s\n", schemas)
		a.out.Printf("  Data     %s\n\n", dir)
		a.out.Printf("Try, in another terminal:\n\n")
		a.out.Printf("  tidemark topics --create --topic orders --partitions 3%s\n", at)
		a.out.Printf("  echo hello | tidemark produce --topic orders%s\n", at)
		a.out.Printf("  tidemark dev kill 2%s\n", portFlag)
		a.out.Printf("  tidemark consume --topic orders --from-beginning%s\n", at)
		a.out.Printf("  tidemark dev start 2%s\n\n", portFlag)
		a.out.Printf("Ctrl-C stops the cluster. What happens to it is shown below.\n\n")
	})
}

// printEvents prints the cluster's events from now until ctx ends.
func (a *app) printEvents(ctx context.Context, events <-chan slog.Record) {
	since := time.Now()
	for {
		select {
		case r := <-events:
			if r.Time.After(since) {
				a.log.Printf("%s  %s\n", r.Time.Format("15:04:05.000"), r.Message)
			}
		case <-ctx.Done():
			return
		}
	}
}
