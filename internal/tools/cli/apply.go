package cli

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/tools/manifest"
)

// applyFlags are those that --apply takes beside --file.
const applyFlags = "prune dry-run yes"

// applier gives a command --export and --apply. The command has --yes and --dry-run itself.
type applier struct {
	*app
	flags *pflag.FlagSet
	file  string
	prune bool
}

func (a *app) newApplier(f *pflag.FlagSet, pruned string) *applier {
	p := &applier{app: a, flags: f}
	f.StringVar(&p.file, "file", "", "the `file` to apply, as --export writes it")
	f.BoolVar(&p.prune, "prune", false, "with --apply, also remove "+pruned)
	return p
}

func (p *applier) flag(name string) bool {
	on, _ := p.flags.GetBool(name) // Each command has it.
	return on
}

// exportAction prints a cluster's state as a file for applyAction.
func exportAction[M any](p *applier, what string, export func(context.Context, *ops.Client) (M, error)) action {
	return action{"export", "print " + what + " as a file for --apply", "", "", func(ctx context.Context, cl *ops.Client) error {
		state, err := export(ctx, cl)
		if err == nil {
			err = manifest.Write(p.Stdout, state)
		}
		return err
	}}
}

func applyAction[M any](p *applier, what string, plan func(context.Context, *ops.Client, M, bool) (*manifest.Plan, error)) action {
	return action{"apply", "show how " + what + " differ from --file, and make them agree", "file", applyFlags, func(ctx context.Context, cl *ops.Client) error {
		var wanted M
		if err := manifest.Read(p.file, &wanted); err != nil {
			return err
		}
		changes, err := plan(ctx, cl, wanted, p.prune)
		if err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
		return p.apply(ctx, changes)
	}}
}

func (p *applier) apply(ctx context.Context, plan *manifest.Plan) error {
	p.result(plan, func() {
		for _, change := range plan.Changes {
			p.out.Printf("%s\n", change)
		}
	})
	for _, extra := range plan.Kept {
		p.log.Printf("Not in the file, and kept: %s\n", extra)
	}
	count := english.Plural(len(plan.Changes), "change", "")
	if len(plan.Changes) == 0 {
		p.log.Printf("Nothing to change.\n")
		return nil
	} else if p.flag("dry-run") {
		return nil
	}
	if err := p.confirm(ctx, p.flag("yes"), "make "+count); err != nil {
		return err
	}
	if err := plan.Execute(ctx); err != nil {
		return fmt.Errorf("only some of the changes may have been made, and --dry-run shows the rest: %w", err)
	}
	p.log.Printf("Made %s.\n", count)
	return nil
}
