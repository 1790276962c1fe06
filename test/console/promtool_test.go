//go:build browser

package console

import (
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit/rig"
)

func TestPromtoolAcceptsTheMetricsAndTheAlerts(t *testing.T) {
	site, _ := busyBroker(t)
	lint := rig.Command(rig.Context(t), "promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(site.await("/metrics", ok, "tidemark_consumer_lag_seconds").body)
	rig.Run(t, lint).OK(t)
	rig.Run(t, rig.Command(rig.Context(t), "promtool", "check", "rules", "../../deploy/prometheus/alerts.yml")).OK(t)
	rig.Run(t, rig.Command(rig.Context(t), "promtool", "test", "rules", "../../deploy/prometheus/alerts_test.yml")).OK(t)
}
