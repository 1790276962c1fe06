//go:build zookeeper

package zookeeper

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestSubscriptionsAndGroupsSettingsOutliveTheCluster(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 1})
	configs := "configs --bootstrap-server " + s.Node(1).Addr
	// A subscription and a group may share a name, and it need not be a znode's.
	s.prints(configs+" --alter --client-metrics ../a --add-config metrics=org.apache.kafka.producer.", "")
	s.prints(configs+" --alter --group ../a --add-config streams.num.standby.replicas=1", "")
	s.stopAll()
	testkit.Check(s.t, s.Start(s.ctx))

	s.prints(configs+" --describe --group ../a", "streams.num.standby.replicas=1")
	testkit.Eventually(s.t, func() error {
		terms, err := new(kmsg.GetTelemetrySubscriptionsRequest).RequestWith(s.ctx, s.client)
		if err == nil && !slices.Equal(terms.RequestedMetrics, []string{"org.apache.kafka.producer."}) {
			return fmt.Errorf("a client is asked for %q", terms.RequestedMetrics)
		}
		return err
	})

	s.prints(configs+" --alter --client-metrics ../a --delete-config metrics", "")
	left := slices.DeleteFunc(s.ls("/cluster/tidemark/records"), func(name string) bool { return !strings.HasPrefix(name, "config-") })
	if len(left) != 1 {
		t.Errorf("with only the group's settings left, the znodes are %v", left)
	}
}
