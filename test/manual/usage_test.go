//go:build unix

package manual

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// usage looks into a cluster under a producer that may see no failed write.
func usage(r *reader) {
	addrs := r.newCluster(3)
	r.bootstrap = strings.Join(addrs, ",")
	r.rename("--duration 1s", "--duration 100ms", "top --rows 1", "top --rows 1 --interval 200ms")
	p := r.produce("orders", addrs, kgo.ClientID("shop"))
	r.through("tidemark clients --client-id")
	r.until("tidemark clients --client-id shop", "kgo")

	// One that starts now need not wait five minutes to learn of the subscription.
	r.through("tidemark configs --alter --client-metrics")
	for _, address := range addrs {
		r.until("tidemark configs --describe --client-metrics shops --bootstrap-server "+address, "interval.ms=1000")
	}
	second := r.produce("baskets", addrs, kgo.ClientID("shop-2"))
	r.until("tidemark clients --metrics --client-id shop-2", "producer.")
	second.stop()

	r.through("tidemark doctor --bundle")
	p.stop()
}
