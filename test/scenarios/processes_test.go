//go:build unix

package scenarios

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestRealProcessesLoseNothingToKill9UnderLoad(t *testing.T) {
	t.Parallel()
	const partitions = 3
	cluster := testkit.Start(t, testkit.Options{Properties: controllerProperties(t)})
	ctx := testkit.Context(t)
	testkit.CreateTopic(t, kadm.NewClient(cluster.Connect(t)), "orders", partitions, 3)

	load := startLoad(ctx, t, cluster.Addrs(), "orders", partitions)
	var dirs []string
	for _, node := range cluster.Nodes {
		load.advance()
		node.Kill()
		load.advance()
		testkit.Check(t, node.Start())
		testkit.Check(t, cluster.AwaitInSync(ctx))
		dirs = append(dirs, node.Data)
	}
	load.finish()
	for partition := range partitions {
		testkit.Check(t, testkit.Await(ctx, func() error { return identical(fmt.Sprint("orders-", partition), dirs) }))
	}
}
