package quorum_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/controller/raft"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// grow makes a quorum of the given size from one controller, which is the only
// bootstrap server in every file.
func (c *cluster) grow(size int32, roles string) {
	c.settings["controller.quorum.voters"], c.settings["controller.quorum.bootstrap.servers"] = "", "n1:9093"
	c.settings["controller.quorum.auto.join.enable"] = "true"
	for id := int32(1); id <= size; id++ {
		c.define(id, roles)
		c.startReady(id)
		c.eventually(5*time.Second, "it votes", func() bool { return len(c.voters()) == int(id) })
	}
}

func TestWipedFirstControllerJoinsTheQuorumThatGrewFromIt(t *testing.T) {
	for _, roles := range []string{"controller", "broker,controller"} {
		for _, down := range []time.Duration{0, 130 * time.Millisecond, time.Minute} {
			t.Run(fmt.Sprint(roles, " ", down), func(t *testing.T) {
				simulate(t, 0, func(c *cluster) {
					c.grow(3, roles)
					want := c.nodes[2].store.Image().ClusterID
					c.kill(1)
					c.nodes[1].disk.Wipe()
					time.Sleep(down)
					c.startReady(1)
					c.eventually(10*time.Second, "it has metadata", func() bool { return c.nodes[1].store.Image().ClusterID != "" })
					if got := c.nodes[1].store.Image().ClusterID; got != want {
						t.Fatalf("it founded cluster %s beside %s", got, want)
					}
					c.eventually(5*time.Second, "it votes again", func() bool { return len(c.voters()) == 3 })
				})
			})
		}
	}
}

func TestWipedControllerFoundsNothingBesideAMemberWithoutAQuorum(t *testing.T) {
	simulate(t, 0, func(c *cluster) {
		c.grow(2, "controller")
		for round := range 10 { // The survivor's own campaigns are up to two seconds apart.
			c.kill(1)
			c.nodes[1].disk.Wipe()
			time.Sleep(10*time.Second + time.Duration(round)*170*time.Millisecond)
			c.start(1)
			time.Sleep(10 * time.Second)
			if id := c.nodes[1].store.Image().ClusterID; id != "" {
				t.Fatalf("it founded cluster %s", id)
			}
		}
	})
}

func TestWipedControllersFoundNothingBesideABroker(t *testing.T) {
	for _, voters := range []int{1, 3} {
		t.Run(fmt.Sprint(voters), func(t *testing.T) {
			running(t, voters, func(c *cluster) {
				controllers := c.up(true)
				c.define(9, "broker")
				c.startReady(9)
				c.kill(controllers...)
				time.Sleep(time.Minute)
				for _, id := range controllers {
					c.nodes[id].disk.Wipe()
				}
				c.start(controllers...)
				if err := c.tryCreate(9, "t", 1, 1); err == nil || !strings.Contains(err.Error(), "has lost the metadata of cluster") {
					t.Errorf("the broker says %v", err)
				}
				c.kill(9) // A restart of the caller opens no gap.
				time.Sleep(time.Minute)
				if id := c.nodes[1].store.Image().ClusterID; id != "" {
					t.Fatalf("they founded cluster %s", id)
				}
				c.kill(controllers...)
				c.startReady(controllers...)
			})
		})
	}
}

func TestNewBrokerThatIsToldTheClusterIDDoesNotHoldUpTheFounding(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.settings["tidemark.cluster.id"] = "AAAAAAAAAAAAAAAAAAAAAg"
		c.define(9, "broker")
		c.startReady(9, 1)
	})
}

func raiseLevel(ctx context.Context, n *node) error {
	response, err := n.server.Do(ctx, &kmsg.UpdateFeaturesRequest{Version: 1, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
		{Feature: metadata.LevelFeature, MaxVersionLevel: metadata.MaxLevel, UpgradeType: 1},
	}})
	if reply, ok := response.(*kmsg.UpdateFeaturesResponse); ok && reply.ErrorCode != 0 {
		return errors.Join(kerr.ErrorForCode(reply.ErrorCode), errors.New(*reply.ErrorMessage))
	}
	return err
}

// seedLevelOne has the voters found their cluster at level 1.
func (c *cluster) seedLevelOne() {
	old, _ := metadata.Empty().Apply([]metadata.Record{
		&metadata.ClusterRecord{ID: metadata.NewClusterID()}, &metadata.FeatureRecord{Name: metadata.LevelFeature, Level: metadata.Level1, Epoch: 1},
	})
	c.must(raft.Seed(c.nodes[1].disk, "/data", old))
}

func TestRaisingTheLevelAsksNodesThatAreOnlyControllers(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		for id := range c.nodes {
			c.define(id, "controller")
		}
		c.seedLevelOne()
		c.start(1, 2, 3)
		leader := c.nodes[c.leader()]
		absent := c.others(leader.id)[0]
		c.kill(absent)
		err := raiseLevel(c.within(time.Minute), leader)
		if !errors.Is(err, kerr.InvalidUpdateVersion) || !strings.Contains(err.Error(), fmt.Sprintf("Controller %d does not answer", absent)) {
			t.Fatalf("got %v", err)
		}
		c.start(absent)
		c.must(raiseLevel(c.within(time.Minute), leader))
		c.eventually(5*time.Second, "all are at the level", func() bool { return c.nodes[absent].store.Image().Level() == metadata.MaxLevel })
	})
}
