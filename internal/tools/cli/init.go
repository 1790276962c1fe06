package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/tools/cli/blueprint"
)

func (a *app) initCommand() *cobra.Command {
	var options blueprint.Options
	var dir string
	cmd := &cobra.Command{
		Use:   "init --hosts HOST,...",
		Short: "Write safe properties files for a new cluster",
		Long: `Write one properties file for each host: three copies of every record, two needed
in sync, and controllers spread over the racks. A broker listens on port 9092, or
the one given, and a controller on the next. No file is ever overwritten.`,
		Example: `  tidemark init --hosts k1.example.com,k2.example.com,k3.example.com --racks a,b,c
  tidemark init --hosts 127.0.0.1:9092,127.0.0.1:9094,127.0.0.1:9096 --data ./data --out cluster`,
		Args: noArgs,
		RunE: func(*cobra.Command, []string) error { return a.writeCluster(options, dir) },
	}
	f := cmd.Flags()
	f.StringSliceVar(&options.Hosts, "hosts", nil, "the `names` by which clients and nodes reach each broker, as host or host:port")
	f.StringSliceVar(&options.Racks, "racks", nil, "the `racks` of the hosts, in the same order")
	f.IntVar(&options.Controllers, "controllers", 0, "the `number` of hosts that are controllers too (default 3, or 1 of fewer hosts)")
	f.StringVar(&options.Data, "data", "/var/lib/tidemark", "the `directory` for data on each host")
	f.StringVar(&dir, "out", ".", "the `directory` to write the files to")
	_ = cmd.MarkFlagRequired("hosts")
	return cmd
}

func (a *app) writeCluster(options blueprint.Options, dir string) error {
	nodes, warnings, err := blueprint.Draw(options)
	if err != nil {
		return usagef("%w", err)
	}
	type written struct {
		*blueprint.Node
		File string `json:"file"`
	}
	var files []written
	var rows [][]any
	for _, n := range nodes {
		path := filepath.Join(dir, fmt.Sprintf("server-%d.properties", n.ID))
		if err := writeNew(path, n.Properties); err != nil {
			// Half a set, beside files of another cluster, would be a trap.
			for _, earlier := range files {
				err = errors.Join(err, os.Remove(earlier.File))
			}
			return err
		}
		files, rows = append(files, written{n, path}), append(rows, []any{n.ID, n.Address, n.Rack, n.Controller, path})
	}
	a.result(files, func() {
		a.out.Table("NODE\tBROKER\tRACK\tCONTROLLER\tFILE", rows)
		a.out.Printf("\nCopy each file to its host, and run there: tidemark server FILE\nThen: tidemark status --bootstrap-server %s\n", nodes[0].Address)
	})
	for _, warning := range warnings {
		a.warn("%s.", warning)
	}
	return nil
}

func writeNew(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and nothing was written: remove it, or choose another directory with --out", path)
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}
