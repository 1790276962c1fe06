package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/base/textfile"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
	"github.com/tidemark-log/tidemark/internal/tools/restore"
)

type restoreTool struct {
	*app
	conn          *connection
	opts          restore.Options
	from, keyFile string
	configs       []string
	yes, dryRun   bool
}

func (a *app) restoreCommand() *cobra.Command {
	r := &restoreTool{app: a}
	cmd := &cobra.Command{
		Use:   "restore",
		Short: "Bring a cluster, or a deleted topic, back from its bucket",
		Long: `Restore topics at their old offsets, with their settings and their groups' commits.
Without --topic, also restore users, ACLs, quotas and the cluster's settings.
It only reads the bucket, overwrites nothing, and can be run again to finish.`,
		Example: `  tidemark restore --from 's3://backups/prod?region=eu-west-1' --dry-run
  tidemark restore --from 's3://backups/prod?region=eu-west-1' --key-file backup.key --yes
  tidemark restore --from file:///mnt/backup --topic orders --as orders-old --yes`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.run(cmd.Context()) },
	}
	r.conn = a.connectionFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&r.from, "from", "", "the bucket's `URL`, as in "+config.RemoteURLKey)
	f.StringVar(&r.opts.Backup, "backup", "", "the `id` of the backup or its cluster, if the bucket has several")
	f.StringSliceVar(&r.opts.Topics, "topic", nil, "restore only this topic, by `name` or id, even if it was deleted; may be repeated")
	f.StringVar(&r.opts.As, "as", "", "give the one --topic another `name`")
	f.StringArrayVar(&r.configs, "config", nil, "change a setting of the restored topics, as `key=value`; may be repeated")
	f.StringSliceVar(&r.opts.Skip, "skip", nil, "leave out these `parts`: "+strings.Join(restore.Parts(), ", "))
	f.StringVar(&r.keyFile, "key-file", "", "a `file` that holds the value of "+config.RemoteEncryptionKey)
	f.BoolVar(&r.dryRun, "dry-run", false, "show what the bucket holds and how fresh it is, and change nothing")
	f.BoolVarP(&r.yes, "yes", "y", false, "do not ask first")
	_ = cmd.MarkFlagRequired("from") // The flag exists.
	return cmd
}

func (r *restoreTool) readFlags() (err error) {
	if _, err := config.ParseBucketURL(r.from); err != nil {
		return usagef("--from is not valid: %w", err)
	}
	if r.opts.As != "" && len(r.opts.Topics) != 1 {
		return usagef("--as needs exactly one --topic")
	}
	for _, part := range r.opts.Skip {
		if !slices.Contains(restore.Parts(), part) {
			return usagef("--skip takes %s, not %q", english.OxfordWordSeries(restore.Parts(), "or"), part)
		}
	}
	r.opts.Configs = map[string]string{}
	if err := parsePairs(r.opts.Configs, "--config", r.configs); err != nil {
		return err
	}
	if r.keyFile != "" {
		r.opts.Key, err = textfile.Read(r.keyFile)
	}
	return err
}

func (r *restoreTool) run(ctx context.Context) error {
	if err := r.readFlags(); err != nil {
		return err
	}
	store, err := bucket.Open(r.from)
	if err != nil {
		return err
	}
	if c, ok := store.(io.Closer); ok {
		defer c.Close()
	}
	r.opts.From = bucket.Watch(store) // for its limit on stalls
	err = r.connect(ctx)
	if exit, ok := errors.AsType[*exitError](err); ok && exit.code == exitUnreachable && r.dryRun {
		r.warn("No cluster answers, so this shows only what the bucket holds.")
	} else if err != nil {
		return err
	} else {
		defer r.opts.To.Close()
	}
	plan, err := restore.Prepare(ctx, r.opts)
	if err != nil {
		return err
	}
	if !r.json {
		r.printPlan(plan)
	}
	if !r.dryRun {
		return r.execute(ctx, plan)
	}
	r.result(plan, func() {
		for _, obstacle := range plan.Obstacles {
			r.out.Printf("%s %s\n", r.out.Bad("!"), obstacle)
		}
	})
	return nil
}

func (r *restoreTool) connect(ctx context.Context) error {
	view, err := r.conn.view(ctx)
	if err != nil {
		return err
	}
	nodes, _, err := r.conn.nodes()
	if err = errors.Join(err, view.TopicsErr); err != nil {
		return err
	}
	r.opts.Leaders = func(ctx context.Context) []status.Replica { return nodes.Leaders(ctx, view.Brokers) }
	r.opts.View = view
	r.opts.To, err = r.conn.open(ctx)
	return err
}

func (r *restoreTool) execute(ctx context.Context, plan *restore.Plan) error {
	if err := r.confirm(ctx, r.yes || len(plan.Obstacles) > 0, "restore this into the cluster "+r.opts.View.ClusterID); err != nil {
		return err
	}
	bar, shown := r.log.Bar(), len(plan.Notes)
	err := plan.Run(ctx, func(p restore.Progress) {
		bar.Show(p.Fraction, strings.TrimSpace(fmt.Sprintf("%d of %d partitions are ready. %s", p.Ready, p.Partitions, p.Problem)))
	})
	bar.Close()
	if ctx.Err() != nil {
		r.log.Printf("Run the same command again to finish. Until then, unfinished topics take no writes.\n")
		return ctx.Err()
	}
	r.result(plan, func() {
		r.printNotes(plan.Notes[shown:])
		restored := slices.DeleteFunc(slices.Clone(plan.Topics), func(t *restore.Topic) bool { return t.State != restore.Restored })
		if len(plan.Obstacles) == 0 {
			r.out.Printf("Restored %d of %s.\n", len(restored), english.Plural(len(plan.Topics), "topic", ""))
		}
	})
	return err
}

func (r *restoreTool) printPlan(plan *restore.Plan) {
	r.out.Printf("Backup %s of cluster %s has metadata as of %s.\n", plan.Backup, plan.Cluster, timeAndAge(plan.MetadataTime))
	if plan.Groups > 0 {
		r.out.Printf("It has the offsets of %s as of %s.\n", english.Plural(plan.Groups, "group", ""), timeAndAge(plan.OffsetsTime))
	}
	var rows [][]any
	for _, t := range plan.Topics {
		var uploaded any = timeAndAge(t.LastUpload)
		if t.LeftOut && t.LastUpload.IsZero() {
			uploaded = r.out.Warn("never: it was left out")
		}
		rows = append(rows, []any{t.Name, t.Partitions, t.Offsets, screen.Bytes(t.Bytes), uploaded, t.State})
	}
	r.out.Printf("\n")
	r.out.Table("TOPIC\tPARTITIONS\tOFFSETS\tSIZE\tLAST-UPLOAD\tSTATE", rows)
	r.out.Printf("\n")
	for _, t := range plan.Deleted {
		r.out.Printf("%s was deleted at %s. Until %s, --topic=%s restores it.\n", t.Name, t.Deleted.Local().Format(time.DateTime), t.Expires.Local().Format(time.DateTime), t.ID)
	}
	if len(plan.Adds) > 0 {
		r.out.Printf("To add: %s, %s, %s and %s.\n", english.Plural(plan.Adds[restore.Users], "credential", ""), english.Plural(plan.Adds[restore.ACLs], "ACL", "ACLs"),
			english.Plural(plan.Adds[restore.Quotas], "quota", ""), english.Plural(plan.Adds[restore.Settings], "setting", ""))
	}
	r.printNotes(plan.Notes)
}

func (r *restoreTool) printNotes(notes []string) {
	for _, note := range notes {
		r.out.Printf("%s %s\n", r.out.Warn("!"), note)
	}
}

func timeAndAge(at time.Time) string {
	if at.IsZero() {
		return "never"
	}
	return fmt.Sprintf("%s (%s ago)", at.Local().Format(time.DateTime), max(0, time.Since(at)).Round(time.Second))
}
