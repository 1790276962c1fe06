package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func (a *app) auditCommand() *cobra.Command {
	var user, resource string
	var refused bool
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show who changed, or was refused, what",
		Long: `Show the latest changes, refusals and failed logins, from every node's memory. The nodes'
logs have them all, also from before a restart. It takes the right to alter the cluster.`,
		Example: `  tidemark audit --resource Topic:orders
  tidemark audit --refused --user billing`,
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd)
	cmd.Flags().StringVar(&user, "user", "", "show only the user of this `name`")
	cmd.Flags().StringVar(&resource, "resource", "", "show only the resources that have this `text` in their name")
	cmd.Flags().BoolVar(&refused, "refused", false, "show only refusals and failed logins")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		nodes, view, err := conn.members(cmd.Context())
		if err != nil {
			return err
		}
		answers, failures := nodes.DiagnoseAll(cmd.Context(), view, status.DiagnoseRequest{Audit: true})
		if len(answers) == 0 {
			return errors.Join(failures...)
		}
		entries := []status.AuditEntry{}
		for _, d := range answers {
			entries = append(entries, slices.DeleteFunc(d.Audit, func(e status.AuditEntry) bool {
				return user != "" && e.User != user || !strings.Contains(e.Resource, resource) || refused && e.Outcome != status.Refused && e.Outcome != status.LoginFailed
			})...)
		}
		slices.SortStableFunc(entries, func(a, b status.AuditEntry) int { return a.Time.Compare(b.Time) })
		a.result(entries, func() { a.printAudit(entries) })
		for _, failure := range failures {
			a.warn("left out: %v", failure)
		}
		return nil
	}
	return cmd
}

func (a *app) printAudit(entries []status.AuditEntry) {
	var rows [][]any
	for _, e := range entries {
		if e.Omitted > 0 {
			e.Detail += fmt.Sprintf(" (%d left out before)", e.Omitted)
		}
		rows = append(rows, []any{e.Time.Local().Format(time.DateTime), e.Node, e.Outcome, e.User, e.Host, e.Action, e.Resource, e.Detail})
	}
	a.out.Table("TIME\tNODE\tOUTCOME\tUSER\tHOST\tACTION\tRESOURCE\tDETAIL", rows)
}
