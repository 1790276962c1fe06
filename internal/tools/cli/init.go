package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/tools/cli/initfiles"
)

func (a *app) initCommand() *cobra.Command {
	var options initfiles.Options
	var dir string
	cmd := &cobra.Command{
		Use:   "init --hosts HOST,...",
		Short: "Write the files of a new, secured cluster",
		Long: `Write one properties file for each host, with controllers spread over the racks.
A broker listens on port 9092, or the one given, and a controller on the next.

Every port takes TLS and a login, and ACLs are on. admin.properties logs in as a
super user, ca.pem is what other clients trust, and ca.key signs the certificates
of later nodes. Files with secrets get mode 0600. No file is ever overwritten.`,
		Example: `  tidemark init --hosts k1.example.com,k2.example.com,k3.example.com --racks a,b,c
  tidemark init --hosts 127.0.0.1:9092,127.0.0.1:9094,127.0.0.1:9096 --data ./data --out cluster`,
		Args: noArgs,
		RunE: func(*cobra.Command, []string) error { return a.writeCluster(options, dir) },
	}
	f := cmd.Flags()
	f.StringSliceVar(&options.Hosts, "hosts", nil, "the `names` by which clients and nodes reach each broker, as host or host:port")
	f.StringSliceVar(&options.Racks, "racks", nil, "the `racks` of the hosts, in the same order")
	f.StringSliceVar(&options.Aliases, "aliases", nil, "further `names` for every certificate, such as a load balancer's or a Service's")
	f.IntVar(&options.Controllers, "controllers", 0, "the `number` of hosts that are controllers too (default 3, or 1 of fewer hosts)")
	f.StringVar(&options.Data, "data", "/var/lib/tidemark", "the `directory` for data on each host")
	f.BoolVar(&options.Insecure, "insecure", false, "leave out TLS, logins and ACLs")
	f.StringVar(&dir, "out", ".", "the `directory` to write the files to")
	_ = cmd.MarkFlagRequired("hosts")
	return cmd
}

func (a *app) writeCluster(options initfiles.Options, dir string) error {
	cluster, err := initfiles.Generate(options)
	if err != nil {
		return usagef("%w", err)
	}
	if err := writeAll(dir, cluster.Files); err != nil {
		return err
	}
	type written struct {
		*initfiles.Node
		File string `json:"file"`
	}
	var files []written
	var rows [][]any
	for i, n := range cluster.Nodes {
		path := filepath.Join(dir, cluster.Files[i].Name)
		files, rows = append(files, written{n, path}), append(rows, []any{n.ID, n.Address, n.Rack, n.Controller, path})
	}
	a.result(files, func() {
		a.out.Table("NODE\tBROKER\tRACK\tCONTROLLER\tFILE", rows)
		a.out.Printf("\nCopy each file to its host, and run there: tidemark server FILE\n")
		if options.Insecure {
			a.out.Printf("Then: tidemark status --bootstrap-server %s\n", cluster.Nodes[0].Address)
			return
		}
		a.out.Printf("Then: tidemark status --command-config %s\n", filepath.Join(dir, initfiles.AdminFile))
		a.out.Printf("Give clients ca.pem. Keep the other files secret, and ca.key off the hosts.\n")
	})
	for _, warning := range cluster.Warnings {
		a.warn("%s.", warning)
	}
	return nil
}

// writeAll writes all files or none: half a set, beside those of another cluster,
// would be a trap.
func writeAll(dir string, files []initfiles.File) error {
	if err := os.MkdirAll(filepath.Clean(dir), 0o755); err != nil {
		return err
	}
	for i, file := range files {
		if err := writeNew(filepath.Join(dir, file.Name), file); err != nil {
			for _, earlier := range files[:i] {
				err = errors.Join(err, os.Remove(filepath.Join(dir, earlier.Name)))
			}
			return err
		}
	}
	return nil
}

func writeNew(path string, file initfiles.File) error {
	mode := fs.FileMode(0o644)
	if file.Secret {
		mode = 0o600
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and nothing was written: remove it, or choose another directory with --out", path)
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(file.Text)
	return errors.Join(err, f.Close())
}
