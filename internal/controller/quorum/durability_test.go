package quorum_test

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/controller/raft"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

func TestLogStaysBoundedAndSurvivesPowerLoss(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.kill(3)
		for i := range 100 {
			c.create(2, fmt.Sprint("t", i), 100, 2)
			if i > 0 {
				request := &kmsg.DeleteTopicsRequest{Version: 4, TopicNames: []string{fmt.Sprint("t", i-1)}}
				_, err := c.nodes[1].client.Do(c.within(10*time.Second), request)
				c.must(err)
			}
		}
		c.startReady(3)
		c.eventually(time.Second, "a snapshot reaches the straggler", func() bool { return c.nodes[3].store.Image().Topic("t99") != nil })
		c.kill(1, 2, 3)
		for id, n := range c.nodes {
			n.disk.PowerLoss(uint64(id - 1))
			if info, err := n.disk.Stat(logPath); err != nil || info.Size() > 128<<10 {
				t.Errorf("node %d's log: %v, %v", id, info, err)
			}
		}
		c.startReady(2, 3)
		if image := c.nodes[3].image.Load(); image.NumTopics() != 1 || image.Topic("t99") == nil {
			t.Errorf("%d topics after power loss", image.NumTopics())
		}
	})
}

func TestFoundingWaitsForEveryFirstVoter(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2)
		if c.nodes[1].client.AwaitReady(c.within(time.Minute)) == nil {
			t.Fatal("two of three voters founded a cluster")
		}
		c.startReady(3)
	})
}

func TestWipedMajorityFoundsNothing(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.kill(1, 2)
		c.nodes[1].disk.Wipe()
		c.nodes[2].disk.Wipe()
		c.start(1, 2)
		time.Sleep(time.Minute)
		for id, n := range c.nodes {
			if n.server.Active() || id != 3 && n.store.Image().ClusterID != "" {
				t.Errorf("node %d took part in a cluster", id)
			}
		}
	})
}

func TestEveryVoterInTurnLosesItsLog(t *testing.T) {
	for name, lose := range map[string]func(*vfs.Mem) error{
		"wiped":   func(disk *vfs.Mem) error { disk.Wipe(); return nil },
		"damaged": func(disk *vfs.Mem) error { return disk.FlipBit(logPath, 8*100) },
	} {
		t.Run(name, func(t *testing.T) {
			running(t, 3, func(c *cluster) {
				c.create(1, "kept", 1, 3)
				for _, id := range c.up(true) {
					c.kill(id)
					c.must(lose(c.nodes[id].disk))
					c.startReady(id)
					c.eventually(3*time.Second, "it votes again", func() bool {
						return c.nodes[id].store.Image().Topic("kept") != nil && len(c.voters()) == 3
					})
				}
				c.kill(c.leader())
				c.create(c.up(true)[0], "after", 1, 2)
			})
		})
	}
}

// A commit held by two voters, one of which is then wiped, must not be undone by
// the wiped one and the third.
func TestWipedVoterCannotElectAStaleOne(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.kill(3)
		c.create(1, "kept", 1, 1)
		c.kill(1, 2)
		c.nodes[2].disk.Wipe()
		c.start(2, 3)
		time.Sleep(time.Minute)
		if c.nodes[2].server.Active() || c.nodes[3].server.Active() {
			t.Fatal("a controller was elected without the commit")
		}
		c.startReady(1)
		c.eventually(5*time.Second, "all have it", c.seenBy(c.up(true), hasTopic("kept")))
	})
}

func TestVoterRestoredFromABackupStopsAndRejoins(t *testing.T) {
	running(t, 3, func(c *cluster) {
		backup := c.nodes[3].disk.Clone()
		c.create(1, "t", 1, 3)
		time.Sleep(time.Second)
		c.kill(3)
		c.nodes[3].disk = backup
		c.start(3)
		c.eventually(time.Second, "it stops", func() bool { return c.nodes[3].fatal.Load() != nil })
		c.nodes[3].close()
		c.startReady(3)
		c.eventually(3*time.Second, "it rejoins", func() bool { return c.nodes[3].store.Image().Topic("t") != nil && len(c.voters()) == 3 })
	})
}

func TestOnlyCopyOfADamagedLogIsRefusedUntouched(t *testing.T) {
	running(t, 1, func(c *cluster) {
		c.kill(1)
		c.must(c.nodes[1].disk.FlipBit(logPath, 8*100))
		for range 2 {
			if err := c.launch(c.nodes[1]); err == nil || !strings.Contains(err.Error(), "damaged") {
				t.Fatalf("got %v", err)
			}
		}
	})
}

func TestNodeOfAnotherClusterIsRefused(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.kill(3)
		stranger := c.nodes[3]
		stranger.disk.Wipe()
		stranger.settings["tidemark.cluster.id"] = "AAAAAAAAAAAAAAAAAAAAAg"
		c.start(3)
		if err := stranger.client.AwaitReady(c.within(time.Second)); !errors.Is(err, kerr.InconsistentClusterID) {
			t.Errorf("got %v", err)
		}
		time.Sleep(10 * time.Second)
		if id := stranger.store.Image().ClusterID; id != "" {
			t.Errorf("it copied cluster %s", id)
		}
	})
}

func TestMetadataChangesOnFullDisks(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.kill(1, 2, 3)
		for _, n := range c.nodes {
			usage, err := n.disk.Usage("/data")
			c.must(err)
			n.disk.SetCapacity(usage.Total - usage.Free)
		}
		c.startReady(1, 2, 3)
		c.create(1, "in-the-reserve", 1, 3)
		if err := c.tryCreate(1, "too-large", 900, 3); !errors.Is(err, kerr.RequestTimedOut) {
			t.Errorf("got %v", err)
		}
		for _, n := range c.nodes {
			n.disk.SetCapacity(1 << 30)
		}
		c.create(1, "after", 1, 3)
	})
}

func TestLeaderWithABadDiskHandsOverAndRecovers(t *testing.T) {
	for name, fault := range map[string]func() error{
		"failing": func() error { return errors.New("input/output error") },
		"stuck":   func() error { time.Sleep(20 * time.Second); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			running(t, 3, func(c *cluster) {
				sick := c.nodes[c.leader()]
				sick.disk.SetHook(func(op vfs.Op) error {
					if op.Kind == vfs.OpSync {
						return fault()
					}
					return nil
				})
				if err := c.tryCreate(sick.id, "t", 1, 3); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
					t.Fatal(err)
				}
				if c.leader() == sick.id {
					t.Error("it still leads")
				}
				sick.disk.SetHook(nil)
				c.eventually(30*time.Second, "it catches up", func() bool { return sick.store.Image().Topic("t") != nil })
			})
		})
	}
}

func TestControllersAreReplacedWhileRunning(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.settings["controller.quorum.voters"], c.settings["controller.quorum.bootstrap.servers"] = "", "n2:9093"
		c.define(9, "broker")
		c.startReady(9)
		do := func(request kmsg.Request) error {
			_, err := c.nodes[9].client.Do(c.within(10*time.Second), request)
			return err
		}
		add := func(id int32) error {
			return do(&kmsg.AddRaftVoterRequest{VoterID: id, Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: fmt.Sprint("n", id), Port: 9093}}})
		}
		remove := func(id int32) error { return do(&kmsg.RemoveRaftVoterRequest{VoterID: id}) }
		c.define(4, "controller")
		c.define(5, "controller").settings["controller.quorum.auto.join.enable"] = "true"
		for want, err := range map[error]error{kerr.InvalidRequest: add(4), kerr.DuplicateVoter: add(1), kerr.VoterNotFound: remove(4)} {
			if !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		c.start(4, 5)
		card := func() ([]byte, error) { return vfs.ReadFile(c.nodes[4].disk.Mount(), "/data/meta.properties") }
		text, err := card()
		c.must(err)
		c.must(add(4))
		synctest.Wait()
		added := c.nodes[4].server.Describe().Controllers[3]
		if want := "\nnode.id=4\ndirectory.id=" + metadata.FormatID(added.Directory) + "\n"; !strings.HasSuffix(string(text), want) {
			t.Errorf("Kafka's tool was shown %q, not %q", text, want)
		}
		if _, err := card(); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("meta.properties outlasts the wait: %v", err)
		}
		c.eventually(5*time.Second, "five voters", func() bool { return len(c.voters()) == 5 })
		for id := int32(1); id <= 3; id++ {
			c.must(remove(id))
			c.kill(id)
		}
		c.create(9, "t", 1, 1)
		if got := c.voters(); !slices.Equal(got, []int32{4, 5}) {
			t.Errorf("voters are %v", got)
		}
	})
}

func TestRemovalThatWouldCostTheQuorumIsRefused(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.kill(3)
		time.Sleep(2 * time.Second)
		if _, err := c.nodes[1].client.Do(c.within(10*time.Second), &kmsg.RemoveRaftVoterRequest{VoterID: 2}); !errors.Is(err, kerr.InvalidRequest) {
			t.Errorf("got %v", err)
		}
		_, err := c.nodes[1].client.Do(c.within(10*time.Second), &kmsg.RemoveRaftVoterRequest{VoterID: 3})
		c.must(err)
	})
}

// Each change leaves three voters, so the two that outlive the leader must know of it.
func TestAChangeOfVotersOutlivesTheLeaderThatConfirmedIt(t *testing.T) {
	for name, voters := range map[string]int{"a third is added": 2, "a fourth is removed": 4} {
		t.Run(name, func(t *testing.T) {
			running(t, voters, func(c *cluster) {
				leader := c.nodes[c.leader()]
				removed := c.others(leader.id)[0]
				var change kmsg.Request = &kmsg.RemoveRaftVoterRequest{VoterID: removed}
				if voters == 2 {
					c.settings["controller.quorum.voters"], c.settings["controller.quorum.bootstrap.servers"] = "", "n1:9093"
					c.define(3, "broker,controller")
					c.startReady(3)
					change = &kmsg.AddRaftVoterRequest{VoterID: 3, Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "n3", Port: 9093}}}
				}
				for _, id := range c.others(leader.id) {
					c.net.SetDelay(leader.host, c.nodes[id].host, 50*time.Millisecond)
				}
				_, err := leader.client.Do(c.within(10*time.Second), change)
				c.must(err)

				for _, id := range c.others(leader.id) {
					c.net.Cut(leader.host, c.nodes[id].host) // What is on its way is lost.
				}
				if c.kill(leader.id); voters == 4 {
					c.kill(removed)
				}
				c.create(c.leader(), "after", 1, 1)
			})
		})
	}
}

func TestSeedCarriesAClusterOver(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.create(1, "kept", 3, 3)
		before := c.nodes[1].image.Load()
		c.kill(1, 2, 3)
		if raft.Seed(c.nodes[2].disk, "/data", before) == nil {
			t.Error("a controller with a log was seeded")
		}
		for _, n := range c.nodes {
			n.disk.Wipe()
		}
		c.must(raft.Seed(c.nodes[2].disk, "/data", before))
		c.startReady(1, 2, 3)
		after := c.nodes[3].image.Load()
		if after.ClusterID != before.ClusterID || after.Topic("kept").ID != before.Topic("kept").ID ||
			after.Position.Compare(before.Position) <= 0 || after.Broker(3).Epoch <= before.Broker(3).Epoch {
			t.Errorf("before %+v, after %+v", before, after)
		}
	})
}
