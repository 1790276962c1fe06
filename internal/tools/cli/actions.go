package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// action is one of the modes, chosen by a flag, that Kafka's tools have.
type action struct {
	flag, help string
	needs      string // flags that must be given; "a|b" asks for exactly one of the two
	takes      string // flags that may be
	run        func(context.Context, *ops.Client) error
}

// withView returns an action's body that first loads a view of the cluster.
func withView(
	load func(*ops.Client, context.Context) (*cluster.View, error), run func(context.Context, *ops.Client, *cluster.View) error,
) func(context.Context, *ops.Client) error {
	return func(ctx context.Context, cl *ops.Client) error {
		view, err := load(cl, ctx)
		if err != nil {
			return err
		}
		return run(ctx, cl, view)
	}
}

// bindActions makes cmd connect and run the action that its flags choose. A
// flag that the action would ignore is an error.
func bindActions(cmd *cobra.Command, conn *connection, actions ...action) {
	var names []string
	for _, act := range actions {
		cmd.Flags().Bool(act.flag, false, act.help)
		names = append(names, act.flag)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		chosen, err := exactlyOne(cmd.Flags(), names)
		if err != nil {
			return err
		}
		act := actions[slices.Index(names, chosen)]
		if err := act.checkFlags(cmd); err != nil {
			return err
		}
		return conn.with(cmd.Context(), act.run)
	}
}

func (act action) checkFlags(cmd *cobra.Command) error {
	allowed := append(strings.Fields(act.takes), act.flag)
	var errs []error
	for need := range strings.FieldsSeq(act.needs) {
		choices := strings.Split(need, "|")
		allowed = append(allowed, choices...)
		if _, err := exactlyOne(cmd.Flags(), choices); err != nil {
			errs = append(errs, usagef("with --%s, %w", act.flag, err))
		}
	}
	cmd.LocalNonPersistentFlags().VisitAll(func(f *pflag.Flag) {
		if f.Changed && !slices.Contains(allowed, f.Name) {
			errs = append(errs, usagef("--%s does not go with --%s", f.Name, act.flag))
		}
	})
	return errors.Join(errs...)
}

func exactlyOne(flags *pflag.FlagSet, names []string) (string, error) {
	given := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		f := flags.Lookup(name)
		return !f.Changed || f.Value.Type() == "bool" && f.Value.String() == "false"
	})
	switch {
	case len(given) == 1:
		return given[0], nil
	case len(names) == 1:
		return "", usagef("give --%s", names[0])
	}
	return "", usagef("give exactly one of --%s", strings.Join(names, ", --"))
}

// alias accepts older names of flags, as "old": "new", and keeps them out of the help.
func alias(cmd *cobra.Command, names map[string]string) {
	cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if current, ok := names[name]; ok {
			name = current
		}
		return pflag.NormalizedName(name)
	})
}

// completeFrom makes the shell complete a flag with names from the cluster.
func (c *connection) completeFrom(cmd *cobra.Command, flag string, list func(*ops.Client, context.Context) ([]string, error)) {
	_ = cmd.RegisterFlagCompletionFunc(flag, c.completion(list))
}

func (c *connection) completion(list func(*ops.Client, context.Context) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		var names []string
		_ = c.with(cmd.Context(), func(ctx context.Context, cl *ops.Client) (err error) {
			names, err = list(cl, ctx)
			return err
		})
		// A group's id can be anything, and the shell would take it as typed.
		return slices.DeleteFunc(names, func(name string) bool { return !legalName.MatchString(name) }), cobra.ShellCompDirectiveNoFileComp
	}
}

func completeWords(cmd *cobra.Command, flag string, words ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}
