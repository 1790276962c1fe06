package sim

import (
	"fmt"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	balanceInterval = 10 * time.Second
	balanceRate     = 50_000
)

func balancingPlan(controllers []int32, brokers ...int32) plan {
	p := statedPlan("leader.imbalance.check.interval.seconds", fmt.Sprint(balanceInterval.Seconds()), "tidemark.scrub.bytes.per.second", "0")
	p.controllers, p.brokers = controllers, brokers
	return p
}

// configureCluster sets dynamic settings for all brokers, in pairs of key and value.
func (s scenario) configureCluster(settings ...string) {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker}
	for pair := range slices.Chunk(settings, 2) {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: pair[0], Value: &pair[1]})
	}
	s.request(1, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}})
	s.within(time.Second, "the settings apply", func() bool { return s.image().Config(metadata.ClusterResource())[settings[0]] == settings[1] })
}

func (s scenario) startBalancing() {
	s.configureCluster("tidemark.auto.replica.rebalance.enable", "true", "tidemark.auto.replica.rebalance.rate", fmt.Sprint(balanceRate))
}

// fill writes about 700 kB.
func (s testTopic) fill() {
	p := &producer{client: s.client, route: s.route()}
	defer p.hangUp()
	s.check(p.identify())
	for range 20 {
		s.check(p.send([]*pendingBatch{p.newBatch(300)}))
	}
}

// largeTopic creates and fills a topic with segments of the default size.
func (s scenario) largeTopic(name string, replicas ...int32) testTopic {
	s.check(s.tryCreate(kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}))
	s.within(time.Second, "all brokers know "+name, func() bool { return s.checkHealthy() == nil })
	time.Sleep(10 * time.Millisecond)
	topic := testTopic{s, name}
	topic.fill()
	return topic
}

func (s scenario) moving() (count int) {
	for topic := range s.image().Topics() {
		for _, p := range topic.Partitions() {
			if p.Moving() {
				count++
			}
		}
	}
	return count
}

// wantSettled fails if anything moves during many checks, or if a throttle is left.
func (s scenario) wantSettled() {
	s.t.Helper()
	s.within(time.Minute, "the moves end", func() bool { return s.moving() == 0 })
	time.Sleep(2 * balanceInterval) // for the leaders
	before := s.timeline.totals()[string(event.Move)]
	time.Sleep(12 * balanceInterval)
	s.want(s.timeline.totals()[string(event.Move)] == before, "replicas are still moving")
	for topic := range s.image().Topics() {
		s.want(!topic.Partition(0).Automatic && topic.Config["follower.replication.throttled.replicas"] == "", "%s is still throttled", topic.Name)
	}
}

func TestAutomaticBalancingSettles(t *testing.T) {
	runScenario(t, balancingPlan([]int32{7, 8, 9}, 1, 2, 3, 4), func(s scenario) {
		var topics []testTopic
		for i := range 4 {
			topics = append(topics, s.largeTopic(fmt.Sprint("t", i), 1, 2, 3))
		}
		s.startBalancing()

		// Broker 4 is filled at the set rate, though the controller changes and a leader is written to.
		s.within(2*balanceInterval, "replicas begin to move", func() bool { return s.moving() > 0 })
		began, controller := time.Now(), s.machine(s.image().ControllerID)
		controller.kill()
		time.Sleep(balanceInterval)
		topics[0].write(5)
		s.within(2*time.Minute, "broker 4 is filled", func() bool { return s.moving() == 0 && s.image().NumReplicas(4) == 3 })
		controller.start()
		var copied int
		for _, data := range s.machine(4).segments("/a") {
			copied += len(data)
		}
		// The last batches of a replica come when it is in sync, and unthrottled.
		least := time.Duration(copied) * time.Second / balanceRate
		s.want(time.Since(began) > least*3/4 && time.Since(began) < 2*least, "%d bytes took %v", copied, time.Since(began))
		s.wantSettled()
		for _, id := range s.plan.brokers {
			s.want(s.image().NumReplicas(id) == 3 && s.image().NumPreferred(id) == 1, "broker %d has %d replicas", id, s.image().NumReplicas(id))
		}

		// A restart moves nothing, and a death does.
		before := s.timeline.totals()[string(event.Move)]
		s.machine(2).kill()
		time.Sleep(balanceInterval / 2)
		s.machine(2).start()
		time.Sleep(3 * balanceInterval)
		s.want(s.timeline.totals()[string(event.Move)] == before, "a restart moved replicas")
		s.machine(2).kill()
		s.awaitLog(3*balanceInterval, event.Move, "replaces the replica of broker 2, which stays down")
		s.wantSettled()
		for _, topic := range topics {
			topic.awaitISR(time.Second, 1, 3, 4)
		}

		s.machine(2).start()
		s.within(3*time.Minute, "broker 2 has its share again", func() bool { return s.image().NumReplicas(2) == 3 })
		s.wantSettled()
	})
}

func TestAutomaticBalancingRelievesADisk(t *testing.T) {
	runScenario(t, balancingPlan([]int32{9}, 1, 2, 3, 4), func(s scenario) {
		for i := range int32(4) {
			s.largeTopic(fmt.Sprint("t", i), 1+i, 1+(i+1)%4, 1+(i+2)%4)
		}
		disk := s.machine(1).disk
		usage, err := disk.Usage("/")
		s.check(err)
		disk.SetCapacity((usage.Total - usage.Free) * 100 / 87)
		s.startBalancing()
		s.awaitLog(2*balanceInterval, event.Move, "to relieve a disk that is nearly full")
		s.wantSettled()
		usage, err = disk.Usage("/")
		s.want(err == nil && usage.Free > usage.Total/5 && s.image().NumReplicas(1) == 2, "broker 1 has %d replicas, and %+v", s.image().NumReplicas(1), usage)
	})
}

func TestABrokerBalancesItsDirectories(t *testing.T) {
	p := balancingPlan([]int32{9}, 1, 2, 3)
	p.logDirs = []string{"/a", "/b"}
	runScenario(t, p, func(s scenario) {
		// New logs go to the directories in turn.
		for i := range 2 {
			s.largeTopic(fmt.Sprint("large", i), 1, 2, 3).fill()
			s.newTopic(fmt.Sprint("small", i), 2+int32(i), 1, 3-int32(i)).write(1)
		}
		s.startBalancing()
		s.awaitLog(2*time.Minute, event.Move, "from /a to /b, to even out the bytes stored")
		s.wantSettled()
		for _, id := range s.plan.brokers {
			for _, dir := range p.logDirs {
				large, _ := s.machine(id).disk.ReadDir(dir)
				names := ""
				for _, entry := range large {
					if matched, _ := path.Match("large?-0", entry.Name()); matched {
						names += entry.Name()
					}
				}
				s.want(len(names) == len("large0-0"), "broker %d has %q in %s", id, names, dir)
			}
		}
	})
}

func fourBalancingBrokers() plan { return balancingPlan([]int32{9}, 1, 2, 3, 4) }

func (s scenario) cordon(broker int32, dirs string) {
	s.request(1, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(broker),
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: metadata.CordonedDirsKey, Value: &dirs}},
	}}})
}

func cordonEveryReplica(s scenario) {
	topic := s.newTopic(logTopic, 1, 2)
	topic.write(20)
	s.cordon(1, "*")
	s.cordon(2, "*")
	s.startBalancing()
	topic.awaitISR(6*balanceInterval, 3, 4)
}

func TestEveryReplicaCanMoveAtOnce(t *testing.T) {
	runScenario(t, fourBalancingBrokers(), cordonEveryReplica)
}

func TestACordonedDirectoryGetsNoNewLog(t *testing.T) {
	p := statedPlan()
	p.logDirs = []string{"/a", "/b"}
	runScenario(t, p, func(s scenario) {
		s.cordon(1, "/a/")
		for i := range 2 {
			s.newTopic(fmt.Sprint("t", i), 1, 2, 3).write(1)
		}
		for id, want := range map[int32]int{1: 0, 2: 1} {
			entries, err := s.machine(id).disk.ReadDir("/a")
			s.check(err)
			logs := 0
			for _, entry := range entries {
				if matched, _ := path.Match("t?-0", entry.Name()); matched {
					logs++
				}
			}
			s.want(logs == want, "broker %d has %d logs in /a", id, logs)
		}
	})
}
