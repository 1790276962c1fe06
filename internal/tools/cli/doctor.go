package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// findingLines is how many of a finding's subjects and commands are printed.
const findingLines = 8

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what could lose records or stop writes, and say how to fix it",
		Long: `List what is unsafe or unwell in a cluster, the most severe first, each with its
consequence and the commands that fix it. It changes nothing, and works on Apache
Kafka too. The exit code is 4 if any finding is as severe as --fail-on.
With --bundle it writes what a bug report needs instead, with no secrets and no records.`,
		Example: `  tidemark doctor
  tidemark doctor --json --fail-on critical
  tidemark doctor --bundle report.zip`,
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd)
	failOn := doctor.Warning
	cmd.Flags().TextVar(&failOn, "fail-on", failOn, "the least `severity` that fails: note, warning or critical")
	bundle := cmd.Flags().String("bundle", "", "write the nodes' settings, logs, metrics and profiles to this new zip `file`")
	cmd.MarkFlagsMutuallyExclusive("bundle", "fail-on")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *bundle != "" {
			return a.writeBundle(cmd.Context(), conn, *bundle)
		}
		view, unknown, err := doctorView(cmd.Context(), conn)
		if err != nil {
			return err
		}
		findings := doctor.Examine(view)
		slices.Sort(unknown)
		a.result(map[string]any{"health": doctor.HealthOf(view), "findings": findings, "notChecked": unknown}, func() { a.printFindings(findings, unknown) })
		if len(findings) > 0 && findings[0].Severity >= failOn {
			return &exitError{code: exitNo}
		}
		return nil
	}
	return cmd
}

// doctorView also returns what could not be loaded, and so cannot be checked.
func doctorView(ctx context.Context, conn *connection) (view *cluster.View, unchecked []string, err error) {
	cl, err := conn.open(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer cl.Close()
	tidemark, err := cl.IsTidemark(ctx)
	if tidemark {
		if view, err = conn.view(ctx); err == nil {
			unchecked = append(doctor.Unchecked(view), view.Withheld...)
		}
	} else if err == nil {
		view, unchecked, err = cl.KafkaView(ctx)
	}
	if err = cmp.Or(err, deref(view).TopicsErr); err != nil {
		return nil, nil, err
	}
	more, err := cl.LoadSafetyConfigs(ctx, view)
	return view, append(append([]string{}, unchecked...), more...), err
}

func (a *app) printFindings(findings []doctor.Finding, unknown []string) {
	paint := map[doctor.Severity]func(string) screen.Styled{doctor.Note: a.out.Bold, doctor.Warning: a.out.Warn, doctor.Critical: a.out.Bad}
	for _, f := range findings {
		a.out.Printf("%s: %s [%s]\n", paint[f.Severity](f.Severity.String()), a.out.Bold(f.Summary), f.Check)
		a.printLines("  - ", f.Subjects)
		a.out.Printf("  %s\n  %s\n", f.Consequence, f.Fix)
		a.printLines("    ", f.Commands)
		a.out.Printf("\n")
	}
	for _, what := range unknown {
		a.out.Printf("Not checked: %s.\n", what)
	}
	if len(findings) == 0 {
		a.out.Printf("%s\n", a.out.Good("No findings."))
	} else {
		a.out.Printf("%s.\n", english.Plural(len(findings), "finding", ""))
	}
}

func (a *app) printLines(prefix string, lines []string) {
	for _, line := range lines[:min(len(lines), findingLines)] {
		a.out.Printf("%s%s\n", prefix, line)
	}
	if more := len(lines) - findingLines; more > 0 {
		a.out.Printf("%s... and %d more; --json lists them all.\n", prefix, more)
	}
}
