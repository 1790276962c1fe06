//go:build browser

package console

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestPromtoolAcceptsTheDashboardsQueriesAndTheMetricsOfClients(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testkit.Check(t, json.Unmarshal([]byte(read(t, "../../deploy/prometheus/dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	testkit.Check(t, os.WriteFile(path, []byte(rules), 0o600))
	if out := testkit.Run(t, testkit.Command(testkit.Context(t), "promtool", "check", "rules", path)).OK(t); strings.Contains(out, " 0 rules") {
		t.Errorf("the dashboard has no queries: %s", out)
	}
	lint := testkit.Command(testkit.Context(t), "promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(usageMetrics(t))
	testkit.Run(t, lint).OK(t)
}
