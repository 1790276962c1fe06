package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/tools/kafkausers"
)

type usersImport struct {
	*usersTool
	dump            string
	source          connection // only its ZooKeeper
	replace, dryRun bool
}

func (u *usersImport) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&u.dump, "from-dump", "", "a `file` with the output of kafka-dump-log --cluster-metadata-decoder")
	f.StringVar(&u.source.zookeeper, "from-zookeeper", "", "Kafka's ZooKeeper, as `host:port/chroot`")
	f.StringVar(&u.source.zookeeperFile, "zk-tls-config-file", "", "a `file` with the zookeeper.ssl.* keys for --from-zookeeper")
	f.BoolVar(&u.replace, "replace", false, "replace the credentials that the cluster has already")
	f.BoolVar(&u.dryRun, "dry-run", false, "show what would be imported, and change nothing")
	cmd.MarkFlagsOneRequired("from-dump", "from-zookeeper")
	cmd.MarkFlagsMutuallyExclusive("from-dump", "from-zookeeper")
}

func (u *usersImport) readDump() ([]metadata.Credential, error) {
	file, err := os.Open(u.dump)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	found, err := kafkausers.FromDump(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", u.dump, err)
	}
	return found, nil
}

func (u *usersImport) read(ctx context.Context) ([]metadata.Credential, error) {
	if u.source.zookeeper == "" {
		return u.readDump()
	}
	cfg, err := u.source.zooKeeperSettings()
	if err != nil {
		return nil, err
	}
	ensemble, err := node.Ensemble(cfg, wire.TCP(), slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	znodes, err := ensemble.KafkaUsers(ctx)
	if err != nil {
		return nil, err
	}
	found, err := kafkausers.FromZnodes(znodes)
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("ZooKeeper at %s has no SCRAM user under /config/users: check the chroot", ensemble)
	}
	return found, err
}

type importedCredential struct {
	ops.Credential
	Result string `json:"result"`
}

func (u *usersImport) run(ctx context.Context, cl *ops.Client) error {
	found, err := u.read(ctx)
	if err != nil {
		return err
	}
	if ours, err := cl.IsTidemark(ctx); err != nil || !ours {
		return errors.Join(err, errors.New("only a Tidemark cluster can take a credential without its password"))
	}
	existing, err := cl.Credentials(ctx)
	if err != nil {
		return err
	}
	has := map[[2]string]bool{}
	for _, c := range existing {
		has[[2]string{c.User, c.Mechanism}] = true
	}
	results, rows, failures := []importedCredential{}, [][]any{}, 0
	for _, c := range found {
		r := importedCredential{ops.Credential{User: c.User, Mechanism: ops.Mechanisms()[c.Mechanism-1], Iterations: c.Iterations}, "imported"}
		switch {
		case u.user != "" && u.user != c.User || !slices.Contains(u.mechanisms, r.Mechanism):
			continue
		case has[[2]string{r.User, r.Mechanism}] && !u.replace:
			r.Result = "kept: it exists, and --replace is not given"
		case u.dryRun:
			r.Result = "to be imported"
		default:
			if err := cl.ImportCredential(ctx, c); err != nil {
				r.Result, failures = "failed: "+err.Error(), failures+1
			}
		}
		results, rows = append(results, r), append(rows, []any{r.User, r.Mechanism, r.Iterations, r.Result})
	}
	if len(results) == 0 {
		return errors.New("the source has no such credential")
	}
	if u.result(results, func() { u.out.Table("USER\tMECHANISM\tITERATIONS\tRESULT", rows) }); failures > 0 {
		return fmt.Errorf("%s could not be imported", english.Plural(failures, "credential", ""))
	}
	return nil
}
