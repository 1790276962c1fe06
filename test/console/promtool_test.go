//go:build browser

package console

import (
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestPromtoolAcceptsTheMetricsAndTheAlerts(t *testing.T) {
	site, _ := busyBroker(t)
	lint := testkit.Command(testkit.Context(t), "promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(site.await("/metrics", ok, "tidemark_consumer_lag_seconds").body)
	testkit.Run(t, lint).OK(t)
	testkit.Run(t, testkit.Command(testkit.Context(t), "promtool", "check", "rules", "../../deploy/prometheus/alerts.yml")).OK(t)
	testkit.Run(t, testkit.Command(testkit.Context(t), "promtool", "test", "rules", "../../deploy/prometheus/alerts_test.yml")).OK(t)
}
