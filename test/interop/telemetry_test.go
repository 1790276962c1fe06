//go:build interop

package interop

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestJavasClientPushesWhatKafkasToolSubscribesTo(t *testing.T) {
	t.Parallel()
	c := start(t, testkit.Options{Nodes: 1})
	c.createTopic("perf", 1)
	const clientMetrics, subscribed = "org.apache.kafka.tools.ClientMetricsCommand", "org.apache.kafka.producer.topic."
	c.RunTool(t, clientMetrics, "--alter", "--name", "java", "--metrics", subscribed, "--interval", "200",
		"--match", "client_software_name=apache-kafka-java,client_id=perf.*").OK(t)
	mustContain(t, c.RunTool(t, clientMetrics, "--describe").OK(t), "java", "metrics="+subscribed, "interval.ms=200")

	producer, err := testkit.Tool(t.Context(), "producer-perf-test", "--bootstrap-server", c.Bootstrap(), "--topic", "perf",
		"--num-records", "100000", "--record-size", "10", "--throughput", "50")
	testkit.Check(t, err)
	testkit.Check(t, producer.Start())
	t.Cleanup(func() { _ = producer.Wait() }) // The test's context has killed it.

	node, err := wire.Dialer{Network: wire.TCP()}.Dial(testkit.Context(t), c.Addrs()[0])
	testkit.Check(t, err)
	defer node.Close()
	var sent float64
	for range 2 { // A sum grows from one push to the next.
		testkit.Eventually(t, func() error {
			view, err := status.Ask(t.Context(), node, status.Request{Telemetry: true, Connections: true})
			java := slices.ContainsFunc(view.Connections, func(c status.Connection) bool { return c.Software == "apache-kafka-java" && c.RecordsIn > 0 })
			for _, push := range view.Telemetry {
				for _, p := range push.Points {
					if java && p.Metric == subscribed+"record.send.total" && p.Topic == "perf" && p.Value > sent+25 {
						sent = p.Value
						return nil
					}
				}
			}
			return fmt.Errorf("the broker has %+v, %w", view.Telemetry, err)
		})
	}
}

func TestKafkasToolChangesALogLevel(t *testing.T) {
	t.Parallel()
	c := start(t, testkit.Options{Nodes: 1})
	c.RunTool(t, "configs", "--alter", "--broker-logger", "1", "--add-config", "kafka.request.logger=DEBUG").OK(t)
	mustContain(t, c.RunTool(t, "configs", "--describe", "--broker-logger", "1").OK(t), "kafka.request.logger=DEBUG", "root=INFO")
	mustContain(t, c.Node(1).LogTail(50), "api=DescribeConfigs")
}
