package quorum_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

func TestStartWaitsForNoTimeout(t *testing.T) {
	for _, voters := range []int{0, 1, 3, 5} {
		simulate(t, voters, func(c *cluster) {
			if voters == 0 {
				c.define(1, "broker,controller")
			}
			for _, topic := range []string{"fresh", "restarted"} {
				start := time.Now()
				c.startReady(c.up(false)...)
				c.create(1, topic, 1, int16(len(c.nodes)))
				limit := 100 * time.Millisecond
				if voters > 0 && topic == "fresh" {
					limit += 600 * time.Millisecond // Empty voters listen for an existing cluster.
				}
				if took := time.Since(start); took > limit {
					t.Errorf("%d voters, %s: ready after %v", voters, topic, took)
				}
				c.kill(c.up(true)...)
			}
		})
	}
}

func TestKilledNodeIsReplacedAtOnce(t *testing.T) {
	for _, victim := range []int32{1, 2, 3} {
		running(t, 3, func(c *cluster) {
			c.create(2, "t", 6, 3)
			for range 3 {
				time.Sleep(3 * time.Second)
				c.kill(victim)
				c.eventually(50*time.Millisecond, "new leaders", c.seenBy(c.up(true), func(image *metadata.Image) bool {
					for _, p := range image.Topic("t").Partitions() {
						if p.Leader == victim {
							return false
						}
					}
					return image.Broker(victim).Fenced
				}))
				c.startReady(victim)
				victim = c.leader()
			}
		})
	}
}

func TestARequestWhoseReplyDiesWithTheControllerSucceeds(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.define(9, "broker")
		c.startReady(9)
		loseReply := func(request func() error, done func(*metadata.Image) bool) {
			leader := c.leader()
			c.net.SetDelay(c.nodes[leader].host, "n9", 500*time.Millisecond)
			result := make(chan error, 1)
			go func() { result <- request() }()
			c.eventually(600*time.Millisecond, "the commit", c.seenBy([]int32{1, 2, 3}, done)) // A deletion first waits for one delayed reply.
			c.net.Cut(c.nodes[leader].host, "n9")
			c.kill(leader)
			c.must(<-result)
			c.net.SetDelay(c.nodes[leader].host, "n9", 0)
			c.startReady(leader)
		}
		c.create(9, "warms-a-connection", 1, 1)
		loseReply(func() error { return c.tryCreate(9, "t", 1, 1) }, hasTopic("t"))
		if err := c.tryCreate(9, "t", 1, 1); !errors.Is(err, kerr.TopicAlreadyExists) {
			t.Errorf("a second creation got %v", err)
		}
		loseReply(func() error {
			response, err := c.nodes[9].client.Do(c.within(10*time.Second), &kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}})
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(response.(*kmsg.DeleteTopicsResponse).Topics[0].ErrorCode)
		}, func(image *metadata.Image) bool { return image.Topic("t") == nil })
	})
}

func TestSilentNodeIsFencedAndReturns(t *testing.T) {
	for victim := int32(1); victim <= 2; victim++ {
		running(t, 3, func(c *cluster) {
			host, others := c.nodes[victim].host, c.others(victim)
			c.net.Isolate(host)
			c.eventually(8*time.Second, "fenced", c.seenBy(others, fenced(victim)))
			c.create(others[0], "meanwhile", 1, 2)
			c.net.Heal()
			c.eventually(3*time.Second, "unfenced", c.seenBy(c.up(true), active(victim)))
			c.eventually(3*time.Second, "caught up", c.seenBy(c.up(true), hasTopic("meanwhile")))
		})
	}
}

func TestTheElectionCountsAgainstASilentControllersSession(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.settings["broker.session.timeout.ms"] = "3000"
		c.startReady(c.up(false)...)
		first := c.leader()
		others := c.others(first)
		// A snapshot, which is all that a follower may have so far, names no controller.
		time.Sleep(time.Second)
		c.create(first, "t", 1, 3)
		time.Sleep(time.Second)
		c.net.Isolate(c.nodes[first].host)
		c.eventually(8*time.Second, "another is in charge", c.seenBy(others, func(image *metadata.Image) bool { return image.ControllerID != first }))
		c.eventually(2600*time.Millisecond, "fenced", c.seenBy(others, fenced(first)))
	})
}

func TestBrokenConnectionsAndSlowDisksFenceNobody(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.create(1, "t", 3, 3)
		for _, n := range c.nodes {
			n.disk.SetHook(func(op vfs.Op) error {
				if op.Kind == vfs.OpSync {
					time.Sleep(400 * time.Millisecond)
				}
				return nil
			})
		}
		for range 10 {
			c.net.Cut("n1", "n2")
			time.Sleep(time.Second)
			c.net.Cut("n1", "n3")
			c.net.Cut("n2", "n3")
			time.Sleep(5 * time.Second)
		}
		for _, p := range c.nodes[1].image.Load().Topic("t").Partitions() {
			if p.PartitionEpoch != 0 {
				t.Errorf("a partition changed: %+v", p)
			}
		}
	})
}

func TestSeveralRefusalsTogetherWaitForTheTimeout(t *testing.T) {
	running(t, 1, func(c *cluster) {
		for id := int32(2); id <= 4; id++ {
			c.define(id, "broker")
		}
		c.startReady(2, 3, 4)
		countFenced := func() (n int) {
			for b := range c.nodes[1].image.Load().Brokers() {
				if b.Fenced {
					n++
				}
			}
			return n
		}
		c.kill(2, 3, 4)
		time.Sleep(2 * time.Second)
		if n := countFenced(); n != 1 {
			t.Errorf("%d brokers were fenced at once", n)
		}
		c.eventually(2*time.Second, "all fenced", func() bool { return countFenced() == 3 })
	})
}

func TestARefusalThatARestartExplainsDelaysNoOtherFencing(t *testing.T) {
	running(t, 1, func(c *cluster) {
		c.define(2, "broker")
		c.define(3, "broker")
		c.startReady(2, 3)
		c.kill(2)
		c.eventually(50*time.Millisecond, "the first is fenced", c.seenBy([]int32{1}, fenced(2)))
		c.startReady(2)
		c.kill(3)
		c.eventually(50*time.Millisecond, "the second is fenced", c.seenBy([]int32{1}, fenced(3)))
	})
}

func TestSecondBrokerWithOneIDIsRefused(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.define(4, "broker")
		c.startReady(4)
		c.define(5, "broker").settings["node.id"] = "4"
		c.start(5)
		if err := c.nodes[5].client.AwaitReady(c.within(time.Second)); !errors.Is(err, kerr.DuplicateBrokerRegistration) {
			t.Errorf("got %v", err)
		}
		c.eventually(time.Second, "the second broker stops", func() bool { return c.nodes[5].fatal.Load() != nil })
		if epoch := c.nodes[1].image.Load().Broker(4).Epoch; epoch != c.nodes[4].client.Epoch() {
			t.Error("the first broker lost its registration")
		}
	})
}

func TestSupersededBrokerNeverSeesItsSuccessorsRoles(t *testing.T) {
	running(t, 1, func(c *cluster) {
		old := c.define(4, "broker")
		c.startReady(4)
		c.net.Isolate("n4")
		c.define(5, "broker").settings["node.id"] = "4"
		c.startReady(5)
		c.net.Heal()
		c.eventually(5*time.Second, "the old process stops", func() bool { return old.fatal.Load() != nil })
		if seen := old.image.Load().Broker(4).Epoch; seen != old.client.Epoch() || seen >= c.nodes[5].client.Epoch() {
			t.Errorf("the old process saw epoch %d", seen)
		}
	})
}

func TestShutdownMovesLeadersAndTheController(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.create(1, "t", 6, 3)
		leader, start := c.leader(), time.Now()
		c.must(c.nodes[leader].client.Shutdown(c.t.Context()))
		for _, id := range c.up(true) {
			for _, p := range c.nodes[id].image.Load().Topic("t").Partitions() {
				if p.Leader == leader || p.Leader == metadata.NoBroker {
					t.Errorf("broker %d still sees %+v", id, p)
				}
			}
		}
		if c.leader() == leader || time.Since(start) > 100*time.Millisecond {
			t.Errorf("controller %d after %v", c.leader(), time.Since(start))
		}
		time.Sleep(5 * time.Second)
		c.eventually(0, "stays fenced", c.seenBy(c.up(true), fenced(leader)))
	})
}

func TestWholeClusterStopsQuickly(t *testing.T) {
	for _, gap := range []time.Duration{0, 10 * time.Millisecond} {
		running(t, 3, func(c *cluster) {
			c.create(1, "t", 6, 3)
			start := time.Now()
			var wg sync.WaitGroup
			for _, n := range c.nodes {
				wg.Go(func() {
					_ = n.client.Shutdown(c.t.Context())
					n.close()
				})
				time.Sleep(gap)
			}
			wg.Wait()
			if took := time.Since(start); took > 1100*time.Millisecond {
				t.Errorf("took %v", took)
			}
		})
	}
}

func TestSurvivorDescribesALostQuorum(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.kill(1)
		c.net.Pause("n2")
		time.Sleep(5 * time.Second)
		status := c.nodes[3].client.Describe(c.t.Context())
		if m := status.Controllers; status.Leader != metadata.NoBroker || len(m) != 3 || !m[0].Missing || !m[1].Missing || m[2].Missing {
			t.Errorf("got %+v", status)
		}
		if err := c.tryCreate(3, "t", 1, 1); !errors.Is(err, kerr.RequestTimedOut) {
			t.Errorf("a request without a quorum gave %v", err)
		}
	})
}
