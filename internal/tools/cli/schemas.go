package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/client"
	"github.com/tidemark-log/tidemark/internal/registry/serde"
)

type schemasTool struct {
	*app
	conn     *connection
	registry *client.Client

	version, id             int32
	deleted, permanent, yes bool
	source                  schemaSource
}

func (a *app) schemasCommand() *cobra.Command {
	t := &schemasTool{app: a}
	cmd := &cobra.Command{
		Use:   "schemas",
		Short: "List, show, register, check and delete schemas",
		Long: `Work with the cluster's schema registry. It is reached through the brokers, with
the same login as for any other command.`,
		Example: `  tidemark schemas list
  tidemark schemas register orders-value order.avsc
  tidemark schemas show orders-value`,
		Args: noArgs,
		RunE: t.running(t.list),
	}
	t.conn = a.connectionFlags(cmd)
	list := &cobra.Command{
		Use: "list [PREFIX]", Short: "List subjects, with their latest versions",
		Example: "  tidemark schemas list orders", Args: cobra.MaximumNArgs(1), RunE: t.running(t.list),
	}
	list.Flags().BoolVar(&t.deleted, "deleted", false, "include soft-deleted subjects and versions")
	show := &cobra.Command{
		Use: "show [SUBJECT]", Short: "Print a schema",
		Example: "  tidemark schemas show orders-value --version 2\n  tidemark schemas show --id 7", Args: cobra.MaximumNArgs(1), RunE: t.running(t.show),
	}
	show.Flags().Int32Var(&t.version, "version", registry.Latest, "the version's `number`; -1 is the latest")
	show.Flags().Int32Var(&t.id, "id", 0, "show the schema with this `id`")
	show.Flags().BoolVar(&t.deleted, "deleted", false, "include soft-deleted versions")
	show.MarkFlagsMutuallyExclusive("version", "id")
	level := &cobra.Command{
		Use: "compatibility SUBJECT [LEVEL]", Short: "Show or set a subject's compatibility level",
		Example: "  tidemark schemas compatibility orders-value FULL_TRANSITIVE", Args: cobra.RangeArgs(1, 2), RunE: t.running(t.level),
	}
	cmd.AddCommand(list, show, t.registerCommand(), t.checkCommand(), level, t.deleteCommand())
	return cmd
}

// schemaRegistry returns a client that has not connected yet.
func (c *connection) schemaRegistry(cl *ops.Client) (*client.Client, error) {
	nodes, _, err := c.nodes()
	return &client.Client{Dialer: nodes.Dialer, Cluster: cl.Any}, err
}

func (t *schemasTool) running(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && args[0] == "" {
			return usagef("the subject's name is empty") // An unset shell variable must not mean the whole registry.
		}
		return t.conn.with(cmd.Context(), func(ctx context.Context, cl *ops.Client) (err error) {
			if t.registry, err = t.conn.schemaRegistry(cl); err != nil {
				return err
			}
			defer t.registry.Close()
			return run(ctx, args)
		})
	}
}

func (t *schemasTool) list(ctx context.Context, args []string) error {
	type row struct {
		Subject string `json:"subject"`
		Type    string `json:"type"`
		Version int32  `json:"version"`
		ID      int32  `json:"id"`
		Deleted bool   `json:"deleted"`
	}
	prefix := strings.Join(args, "")
	if !strings.HasPrefix(prefix, ":.") {
		prefix = registry.AllContexts + prefix
	}
	subjects := []row{}
	for limit := 5000; ; {
		var entries []registry.Entry
		err := t.registry.Get(ctx, fmt.Sprintf("/schemas?latestOnly=true&deleted=%t&subjectPrefix=%s&offset=%d&limit=%d",
			t.deleted, url.QueryEscape(prefix), len(subjects), limit), &entries)
		if err != nil && registry.AsError(err).Code == registry.BadRequest && limit > 1 {
			limit /= 4 // The schemas are too large for so many at once.
			continue
		} else if err != nil {
			return err
		}
		for _, e := range entries {
			subjects = append(subjects, row{e.Subject, string(e.Format()), e.Version, e.ID, e.Deleted})
		}
		if len(entries) < limit {
			break
		}
	}
	t.result(subjects, func() {
		var rows [][]any
		for _, s := range subjects {
			rows = append(rows, []any{s.Subject, s.Type, s.Version, s.ID, map[bool]string{false: "live", true: "deleted"}[s.Deleted]})
		}
		t.out.Table("SUBJECT\tTYPE\tVERSION\tID\tSTATE", rows)
	})
	return nil
}

// show prints only the schema on standard output, so that it can be saved and registered again.
func (t *schemasTool) show(ctx context.Context, args []string) (err error) {
	var e registry.Entry
	switch {
	case t.id != 0:
		e, err = t.registry.Find(ctx, serde.Ref{ID: t.id}, strings.Join(args, ""))
	case len(args) == 1:
		e, err = t.registry.Version(ctx, args[0], t.version, t.deleted)
	default:
		return usagef("name a subject, or give --id")
	}
	if err != nil {
		return err
	}
	t.result(e, func() {
		if e.Version > 0 {
			t.log.Printf("Version %d of %s is %s, with id %d.\n", e.Version, e.Subject, e.Format(), e.ID)
		} else {
			t.log.Printf("Id %d is %s, and is used by %s.\n", e.ID, e.Format(), e.Subject)
		}
		for _, r := range e.References {
			t.log.Printf("It takes %s from version %d of %s.\n", r.Name, r.Version, r.Subject)
		}
		for line := range strings.Lines(e.Pretty()) {
			t.out.Printf("%s\n", strings.TrimSuffix(line, "\n"))
		}
	})
	return nil
}

func (t *schemasTool) level(ctx context.Context, args []string) error {
	path := "/config/" + url.PathEscape(args[0])
	var config registry.Config
	if len(args) == 2 {
		if err := t.registry.Call(ctx, http.MethodPut, path, registry.Config{"compatibility": args[1]}, new(any)); err != nil {
			return err
		}
	}
	if err := t.registry.Get(ctx, path+"?defaultToGlobal=true", &config); err != nil {
		return err
	}
	t.result(config, func() { t.out.Printf("%s\n", config[registry.LevelKey]) })
	return nil
}

func (t *schemasTool) deleteCommand() *cobra.Command {
	var version string
	cmd := &cobra.Command{
		Use: "delete SUBJECT", Short: "Delete a subject, or one of its versions",
		Long: `Delete a subject, or one of its versions. Consumers still find a deleted schema by
its id. After --permanent they do not, and records that have it cannot be decoded.`,
		Example: "  tidemark schemas delete orders-value --version 2\n  tidemark schemas delete orders-value --permanent", Args: needsArgs(1),
	}
	cmd.Flags().StringVar(&version, "version", "", "delete only the version with this `number`")
	cmd.Flags().BoolVar(&t.permanent, "permanent", false, "remove it for good")
	cmd.Flags().BoolVarP(&t.yes, "yes", "y", false, "do not ask")
	cmd.RunE = t.running(func(ctx context.Context, args []string) error {
		path, what := client.SubjectPath(args[0]), "the subject "+args[0]
		if cmd.Flags().Changed("version") {
			if _, err := strconv.ParseUint(version, 10, 31); err != nil {
				return usagef("--version takes a number")
			}
			path, what = path+"/versions/"+version, "version "+version+" of "+args[0]
		}
		return t.delete(ctx, path, what)
	})
	return cmd
}

func (t *schemasTool) delete(ctx context.Context, path, what string) error {
	if t.permanent {
		what += " for good"
	}
	if err := t.confirm(ctx, t.yes, "delete "+what); err != nil {
		return err
	}
	var reply any
	err := t.registry.Call(ctx, http.MethodDelete, path, nil, &reply)
	refusal, _ := errors.AsType[*registry.Error](err)
	if t.permanent && (err == nil || refusal != nil && (refusal.Code == registry.SubjectSoftDeleted || refusal.Code == registry.VersionSoftDeleted)) {
		err = t.registry.Call(ctx, http.MethodDelete, path+"?permanent=true", nil, &reply)
	}
	if err != nil {
		return err
	}
	versions, isList := reply.([]any)
	if !isList {
		versions = []any{reply}
	}
	t.result(map[string]any{"versions": versions, "permanent": t.permanent}, func() {
		t.out.Printf("Deleted %s: %s.\n", what, english.Plural(len(versions), "version", ""))
	})
	return nil
}
