package controller

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const (
	autoBalance = "tidemark.auto.replica.rebalance."
	gib         = 1 << 30
)

// loadedCluster has automatic balancing on, and one topic, "t", whose loads the test chooses.
type loadedCluster struct {
	*cluster
	bytes, writes map[int32]int64 // by partition
	capacity      map[int32]int64 // by broker
	spare         map[int32]int64 // by broker: the size of a second, empty directory
	silent        int32
}

func newLoadedCluster(t *testing.T, brokers int32, assignment ...[]int32) *loadedCluster {
	c := &loadedCluster{cluster: newCluster(t, nil), bytes: map[int32]int64{}, writes: map[int32]int64{}, capacity: map[int32]int64{}}
	c.controller.options.Survey = c.survey
	for id := range brokers {
		c.start(id + 1)
	}
	topic := kmsg.CreateTopicsRequestTopic{Topic: "t", NumPartitions: -1, ReplicationFactor: -1}
	for i, replicas := range assignment {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	c.admin(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}})
	c.set("enable", "true")
	return c
}

func (c *loadedCluster) set(key, value string) {
	c.admin(setting(metadata.ClusterResource(), autoBalance+key, value))
}

func (c *loadedCluster) survey(image *metadata.Image) map[int32]status.Summary {
	answers := map[int32]status.Summary{}
	for b := range image.Brokers() {
		dir, loads := status.Dir{Total: c.capacity[b.ID], Free: c.capacity[b.ID]}, []status.Load{}
		for index, p := range image.Topic("t").Partitions() {
			if slices.Contains(p.ISR, b.ID) {
				load := status.Load{Topic: "t", Partition: index, Bytes: c.bytes[index]}
				if dir.Free -= load.Bytes; p.Leader == b.ID {
					load.Rate.BytesIn = c.writes[index]
				}
				loads = append(loads, load)
			}
		}
		if b.Active() && b.ID != c.silent {
			answers[b.ID] = status.Summary{Dirs: []status.Dir{dir, {Path: "/spare", Total: c.spare[b.ID], Free: c.spare[b.ID]}}, Loads: loads}
		}
	}
	return answers
}

func (c *loadedCluster) partition(index int32) *metadata.Partition {
	return c.image.Topic("t").Partition(index)
}

func (c *loadedCluster) setISR(index int32, isr ...int32) {
	c.admin(c.proposal(metadata.PartitionID{TopicID: c.image.Topic("t").ID, Index: index}, isr))
}

// check lets a check interval pass, and returns the partitions that are then moving.
func (c *loadedCluster) check() (moving []int32) {
	c.handle(Tick{})
	c.now = c.now.Add(c.settings.Replication.ImbalanceCheckInterval)
	c.handle(Tick{})
	for index, p := range c.image.Topic("t").Partitions() {
		if p.Moving() {
			moving = append(moving, index)
		}
	}
	return moving
}

func (c *loadedCluster) wantMoving(want int) []int32 {
	c.Helper()
	moving := c.check()
	if len(moving) != want {
		c.Fatalf("partitions %v are moving, want %d", moving, want)
	}
	return moving
}

// settle completes moves for an hour of checks, and returns how many there were.
func (c *loadedCluster) settle() (moves int) {
	for range 12 {
		for _, index := range c.check() {
			c.setISR(index, only(c.partition(index).Replicas, func(b int32) bool { return c.image.Broker(b).Active() })...)
			moves++
		}
	}
	return moves
}

func (c *loadedCluster) wantNote(text string) {
	c.Helper()
	if !slices.ContainsFunc(c.notes, func(n Note) bool { return strings.Contains(n.Message, text) }) {
		c.Errorf("no event says %q", text)
	}
}

func copies(count int, replicas ...int32) [][]int32 { return slices.Repeat([][]int32{replicas}, count) }

func TestALongPlanOfSwapsIsCarriedOutOnce(t *testing.T) {
	c := newLoadedCluster(t, 2, slices.Concat(copies(40, 1), copies(40, 2))...)
	for index := range int32(40) {
		c.bytes[index] = gib
	}
	c.wantMoving(maxAutoMoves)
	c.wantMoving(maxAutoMoves)
	if moves := c.settle(); moves != 38 && moves != 40 || c.image.NumReplicas(1) != 40 {
		t.Errorf("%d moves left broker 1 with %d replicas", moves, c.image.NumReplicas(1))
	}
	c.wantNote("automatic balancing does so to even out the bytes stored")
	c.wantMoving(0)
}

func TestOnlyLastingTrafficMovesReplicas(t *testing.T) {
	c := newLoadedCluster(t, 2, slices.Concat(copies(4, 1), copies(4, 2))...)
	c.writes = map[int32]int64{0: 20 << 20, 1: 20 << 20, 2: 20 << 20, 3: 20 << 20}
	for range 3 {
		c.wantMoving(0)
	}
	var moving []int32
	for i := 0; len(moving) == 0 && i < 9; i++ {
		moving = c.check()
	}
	// Two busy partitions would take more than half of the throttle, so one waits.
	if busy := within(moving, slices.Collect(maps.Keys(c.writes))); len(busy) != 1 {
		t.Errorf("partitions %v are moving", moving)
	}
	if moves := c.settle(); moves != 4 {
		t.Errorf("there were %d moves", moves)
	}
	c.wantNote("to even out the traffic")
}

func TestAFillingDiskIsRelievedOrReported(t *testing.T) {
	c := newLoadedCluster(t, 2, slices.Concat(copies(9, 1), copies(9, 2))...)
	for index := range int32(18) {
		c.bytes[index] = 10 * gib
	}
	c.capacity = map[int32]int64{1: 100 * gib, 2: 110 * gib}
	c.wantMoving(0)
	c.wantNote("cannot relieve the nearly full disks of brokers 1:")
	c.capacity[2] = 1000 * gib
	if moves := c.settle(); moves != 1 || c.image.NumReplicas(1) != 8 {
		t.Errorf("%d moves left broker 1 with %d replicas", moves, c.image.NumReplicas(1))
	}
	c.wantNote("to relieve a disk that is nearly full")
}

func TestAnAutomaticMoveKeepsItsOldReplicaWhileAnotherIsBehind(t *testing.T) {
	c := newLoadedCluster(t, 4, []int32{1, 2, 3})
	c.admin(setting(metadata.BrokerResource(3), metadata.CordonedDirsKey, "*"))
	c.wantMoving(1)
	c.wantNote("replaces the replica of broker 3, which is cordoned")
	c.takeOver()
	if c.setISR(0, 1, 3, 4); !c.partition(0).Automatic || len(c.partition(0).ISR) != 3 {
		t.Fatalf("got %+v", c.partition(0))
	}
	if c.setISR(0, 1, 2, 3, 4); c.partition(0).Automatic || !slices.Equal(c.partition(0).Replicas, []int32{1, 2, 4}) {
		t.Errorf("got %+v", c.partition(0))
	}
}

func TestANewControllerRedirectsAMoveToADeadBroker(t *testing.T) {
	c := newLoadedCluster(t, 5, []int32{1, 2, 3})
	c.handle(Fence{3, c.epoch(3), "it died"})
	c.wantMoving(1)
	first := c.partition(0).Adding[0]
	c.handle(Fence{first, c.epoch(first), "it died"})
	c.takeOver()
	c.settle()
	c.wantNote("gave up its move")
	if p := c.partition(0); !slices.Equal(p.Replicas, []int32{1, 2, 4 + 5 - first}) || len(p.ISR) != 3 {
		t.Errorf("got %+v", p)
	}
}

func TestAnOperatorHasTheLastWord(t *testing.T) {
	t.Run("nothing is balanced during a reassignment", func(t *testing.T) {
		c := newLoadedCluster(t, 3, copies(6, 1)...)
		c.admin(reassignment("t", 0, []int32{2}))
		c.handle(Fence{2, c.epoch(2), "it died"})
		for range 3 {
			c.wantMoving(1)
		}
		if p := c.partition(0); p.Automatic || !slices.Equal(p.Target(), []int32{2}) {
			t.Errorf("got %+v", p)
		}
	})
	t.Run("a cancelled move stays so for an hour", func(t *testing.T) {
		c := newLoadedCluster(t, 3, []int32{1, 2})
		c.handle(Fence{2, c.epoch(2), "it died"})
		c.wantMoving(1)
		c.admin(reassignment("t", 0, nil))
		for until := c.now.Add(placement.OperatorHold - 10*time.Minute); c.now.Before(until); {
			c.wantMoving(0)
		}
		c.check()
		c.wantMoving(1)
	})
	t.Run("replicas stay where they were put, until their broker dies", func(t *testing.T) {
		c := newLoadedCluster(t, 3, []int32{1, 2}, []int32{3, 2})
		c.admin(reassignment("t", 0, []int32{1, 2}))
		c.admin(reassignment("t", 1, []int32{1, 2}))
		c.setISR(1, 3, 2, 1)
		c.wantMoving(0)
		c.handle(Fence{2, c.epoch(2), "it died"})
		c.wantMoving(2)
	})
	t.Run("an excluded topic never moves", func(t *testing.T) {
		c := newLoadedCluster(t, 2, copies(4, 1)...)
		c.set("exclude", "s|t")
		c.wantMoving(0)
		c.set("exclude", "t.")
		c.wantMoving(2)
	})
	t.Run("switched off, it starts nothing", func(t *testing.T) {
		c := newLoadedCluster(t, 2, copies(4, 1)...)
		c.set("enable", "false")
		c.wantMoving(0)
	})
}

func TestNothingIsBalancedOnPartialKnowledge(t *testing.T) {
	c := newLoadedCluster(t, 3, copies(3, 1, 2)...)
	c.silent = 2
	c.wantMoving(0)
	c.wantNote("until brokers 2 tell their load")
	c.silent = 0
	for index := range int32(3) {
		c.setISR(index, 1)
	}
	c.wantMoving(0)
}

func TestAMoveThatCannotEndIsTakenBackThoughItsTopicIsExcluded(t *testing.T) {
	c := newLoadedCluster(t, 2, copies(2, 1)...)
	c.wantMoving(1)
	c.set("exclude", "t")
	c.handle(Fence{2, c.epoch(2), "it died"})
	c.wantMoving(0)
	c.wantNote("gave up its move")
}

func TestACordonedDirectoryOffersNoRoom(t *testing.T) {
	c := newLoadedCluster(t, 2, copies(2, 1)...)
	c.bytes, c.capacity, c.spare = map[int32]int64{0: 10 * gib, 1: 10 * gib}, map[int32]int64{1: 100 * gib, 2: gib}, map[int32]int64{2: 100 * gib}
	c.admin(setting(metadata.BrokerResource(2), metadata.CordonedDirsKey, "/spare/"))
	c.wantMoving(0)
	c.admin(setting(metadata.BrokerResource(2), metadata.CordonedDirsKey, ""))
	c.wantMoving(1)
}

// failDirectory takes a broker's replica of the first partition offline.
func (c *loadedCluster) failDirectory(broker int32) {
	replica := TroubledReplica{metadata.PartitionID{TopicID: c.image.Topic("t").ID}, c.partition(0).LeaderEpoch}
	c.handle(ReplicaTrouble{broker, c.epoch(broker), Offline, "its log directory has failed", []TroubledReplica{replica}})
}

func TestAReplicaInAFailedDirectoryWaitsForAnotherBroker(t *testing.T) {
	c := newLoadedCluster(t, 3, []int32{1, 2, 3})
	c.failDirectory(3)
	c.wantMoving(0)
	c.start(4)
	c.wantMoving(1)
}

func TestReplicasInFailedDirectoriesAreReplaced(t *testing.T) {
	c := newLoadedCluster(t, 5, []int32{1, 2, 3}, []int32{2, 3, 4})
	c.failDirectory(2)
	c.failDirectory(3)
	for range 2 {
		c.check()
		target := c.partition(0).Target()
		if c.check(); len(c.partition(0).Adding) != 1 || !slices.Equal(c.partition(0).Target(), target) {
			t.Fatalf("it was moving to %v, and is %+v", target, c.partition(0))
		}
		c.setISR(0, without(c.partition(0).Replicas, c.partition(0).Offline...)...)
	}
	c.wantNote("replaces the replica of broker 3, which has it in a failed directory")
	if p := c.partition(0); len(p.ISR) != 3 || len(p.Replicas) != 3 {
		t.Errorf("got %+v", p)
	}
}
