//go:build zookeeper

package manual

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestTheCommandsOfTheZooKeeperPageWork(t *testing.T) {
	t.Parallel()
	ensemble, err := testkit.StartZooKeeper(testkit.Context(t), testkit.Options{})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, ensemble.Close()) }()

	follow(t, open(t, zooKeeperPage), func(r *reader) {
		connect, settings := ensemble.Connect(), r.page.block("properties")
		r.bootstrap = r.reserve()
		r.rename("zk1:2181,zk2:2181,zk3:2181/tidemark", connect, "zk1:2181/tidemark", connect, "b1:9092", r.bootstrap, "/var/lib/tidemark", "data")
		r.write("server.properties", settings)
		r.through("tidemark server").await(ready)
		for id := 2; id <= 3; id++ {
			r.start(fmt.Sprintf("tidemark server server.properties --override broker.id=%d --override log.dirs=data-%[1]d --override listeners=PLAINTEXT://%s",
				id, r.reserve())).await(ready)
		}

		r.upTo("tidemark migrate-to-raft")
		r.stopAll()
		r.write("zookeeper-mode.properties", settings)
		r.write("raft-mode.properties", strings.Replace(settings, "zookeeper.connect=", "#", 1))
		r.through("tidemark migrate-to-raft")
		r.start("tidemark server raft-mode.properties").await(ready)
		r.run("tidemark topics --describe --topic orders")
	})
}
