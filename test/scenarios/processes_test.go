//go:build unix

package scenarios

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/testkit/rig"
)

func TestRealProcessesLoseNothingToKill9UnderLoad(t *testing.T) {
	t.Parallel()
	const partitions = 3
	cluster := rig.Start(t, rig.Options{Properties: controllerProperties(t)})
	ctx := rig.Context(t)
	client, err := cluster.Client()
	rig.Check(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(ctx, partitions, 3, nil, "orders")
	rig.Check(t, err)

	load := startLoad(ctx, t, cluster.Addrs(), "orders", partitions)
	var dirs []string
	for _, node := range cluster.Nodes {
		load.advance()
		node.Kill()
		load.advance()
		rig.Check(t, node.Start())
		rig.Check(t, cluster.AwaitInSync(ctx))
		dirs = append(dirs, node.Data)
	}
	load.finish()
	for partition := range partitions {
		rig.Check(t, rig.Await(ctx, func() error { return identical(fmt.Sprint("orders-", partition), dirs) }))
	}
}
