package scenarios

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestAnyOneBrokerLeadsAClientToAll(t *testing.T) {
	s := begin(t, tidemarktest.Config{})
	s.create("orders", []int32{1, 2, 3})
	dead := testutil.Address(t)

	for i, seed := range s.Addrs() {
		client := s.client(kgo.SeedBrokers(dead, seed))
		testkit.Write(s.t, client, "orders", numbered("through-", 3)[i])
		if known := client.DiscoveredBrokers(); len(known) != 3 {
			t.Errorf("through %s the client learnt of %d brokers", seed, len(known))
		}
	}
	if got := <-s.send(2, "orders", -1, batchOf(nil, "astray")); !errors.Is(got.err, kerr.NotLeaderForPartition) {
		t.Errorf("a follower answered a write with %v", got.err)
	}
	s.expect("orders", numbered("through-", 3)...)
}

func TestPartitionsAreSpreadEvenly(t *testing.T) {
	s := begin(t, tidemarktest.Config{Settings: map[string]string{"default.replication.factor": "1"}})
	led := map[int32]int{}
	for _, p := range s.spread(1, "orders", 6) {
		led[s.Leader("orders", p.Partition)]++
		testkit.Check(s.t, differs("replicas", slices.Sorted(slices.Values(p.Replicas)), 1, 2, 3))
	}
	testkit.Check(s.t, differs("partitions led", []int{led[1], led[2], led[3]}, 2, 2, 2))

	plain, err := s.admin.CreateTopic(s.ctx, -1, -1, nil, "plain")
	if err != nil || plain.ReplicationFactor != 1 || plain.NumPartitions != 1 {
		t.Errorf("with no counts given: %+v, %v", plain, err)
	}
	if _, err := s.admin.CreateTopic(s.ctx, 1, 4, nil, "wide"); !errors.Is(err, kerr.InvalidReplicationFactor) {
		t.Errorf("four copies on three brokers: %v", err)
	}
}

func TestFiveCopiesTakeWritesAfterTwoDeaths(t *testing.T) {
	s := begin(t, tidemarktest.Config{Brokers: 5})
	s.create("orders", []int32{1, 4, 2, 3, 5}, "min.insync.replicas=3")
	producer := s.client()
	testkit.Write(s.t, producer, "orders", "before")
	s.Kill(1, 4)
	testkit.Write(s.t, producer, "orders", "after")
	s.expect("orders", "before", "after")
	s.awaitISR(2, "orders", 2, 3, 5)
}
