package sim

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// defaultPlan is a plan whose files say nothing of copies, min ISR or flushing.
func defaultPlan(settings ...string) plan {
	p := statedPlan(append([]string{"offsets.topic.num.partitions", "1", "transaction.state.log.num.partitions", "1"}, settings...)...)
	p.stated, p.flush = false, true
	return p
}

// brokerFile returns a broker's configuration with some lines changed. An empty
// value removes a line.
func (s scenario) brokerFile(id int32, settings ...string) *config.Node {
	p := s.plan
	p.settings = maps.Clone(p.settings)
	for pair := range slices.Chunk(settings, 2) {
		p.settings[pair[0]] = pair[1]
	}
	cfg, _, err := config.FromMap(p.properties(id, true, slices.Contains(p.controllers, id)))
	s.check(err)
	return cfg
}

// addBroker starts a further broker, and waits until it serves.
func (s scenario) addBroker(id int32, settings ...string) {
	m := &machine{world: s.world, id: id, host: hostOf(id), config: s.brokerFile(id, settings...), disk: vfs.NewMem()}
	s.machines, s.plan.brokers = append(s.machines, m), append(slices.Clone(s.plan.brokers), id)
	s.want(s.recover(), "broker %d did not join", id)
}

// editFile restarts a broker with some lines of its file changed.
func (s scenario) editFile(id int32, settings ...string) {
	s.machine(id).stop()
	s.machine(id).config = s.brokerFile(id, settings...)
	s.want(s.recover(), "broker %d did not return", id)
	s.close()
}

// createWithFactor leaves the placement to the controller, and the factor too if it is -1.
func (s scenario) createWithFactor(name string, factor int16) testTopic {
	s.within(10*time.Second, name+" is created", func() bool {
		return s.tryCreate(kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: factor}) == nil && s.image().Topic(name) != nil
	})
	return testTopic{s, name}
}

// coordinatorTopics has the brokers create the internal topics, as for a first client.
func (s scenario) coordinatorTopics() (offsets, states testTopic) {
	for kind := range int8(2) {
		s.within(5*time.Second, "a coordinator is found", func() bool {
			return codeOf(ask[kmsg.Response](s.client, 1, 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: "a", CoordinatorType: kind})) == nil
		})
	}
	return testTopic{s, group.Topic}, testTopic{s, txn.Topic}
}

// wantSetting asks every broker for the value in force.
func (s testTopic) wantSetting(key, want string) {
	s.t.Helper()
	for _, id := range s.plan.brokers {
		response, err := ask[*kmsg.DescribeConfigsResponse](s.client, id, 4, &kmsg.DescribeConfigsRequest{
			Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.name, ConfigNames: []string{key}}},
		})
		s.check(err)
		got := *response.Resources[0].Configs[0].Value
		s.want(got == want, "broker %d says that %s has %s=%s, want %s", id, s.name, key, got, want)
	}
}

func TestByDefaultATopicHasThreeCopiesAndNeedsTwo(t *testing.T) {
	runScenario(t, defaultPlan(), func(s scenario) {
		s.machine(3).stop() // A broker that is down still counts.
		topic := s.createWithFactor("t", -1)
		s.want(len(topic.state().Replicas) == 3 && s.recover(), "the topic is %+v", topic.state())
		s.close()
		topic.wantSetting("min.insync.replicas", "2")
		topic.wantSetting("flush.messages", "1")
		s.machine(3).stop()
		topic.write(3)
		s.machine(2).stop()
		topic.awaitISR(time.Second, 1)
		time.Sleep(10 * time.Millisecond)
		p := &producer{client: s.client, route: topic.route()}
		defer p.hangUp()
		s.within(time.Minute, "the producer has an id", func() bool { return p.identify() == nil })
		err := p.send([]*pendingBatch{p.newBatch(1)})
		s.want(errors.Is(err, kerr.NotEnoughReplicas), "a lone copy answered a write with %v", err)
	})
}

func TestByDefaultAStatedFactorOfTwoOutlastsABroker(t *testing.T) {
	runScenario(t, defaultPlan(), func(s scenario) {
		topic := s.createWithFactor("t", 2)
		s.want(s.recover(), "the topic did not come up")
		topic.wantSetting("min.insync.replicas", "1")
		replicas := topic.state().Replicas
		topic.write(3)
		s.machine(replicas[0]).kill()
		topic.awaitLeader(5*time.Second, replicas[1])
		s.within(time.Minute, "a write is taken", func() bool { return topic.tryWrite(1) == nil })
	})
}

func TestByDefaultRecordsAndOffsetsOutlastAPowerLossEverywhere(t *testing.T) {
	p := defaultPlan()
	p.controllers = p.brokers
	runScenario(t, p, func(s scenario) {
		topic := s.createWithFactor(logTopic, -1)
		offsets, states := s.coordinatorTopics()
		s.want(s.recover(), "the topics did not come up")
		states.wantSetting("flush.messages", "1")
		states.wantSetting("min.insync.replicas", "2")
		topic.write(50)
		offsets.commitOffset(50)
		for _, m := range s.machines {
			m.losePower()
		}
		s.want(s.recover(), "the cluster did not return")
		topic.wantReadable(topic.state().Leader, 50)
		var committed int64
		s.within(5*time.Second, "the offset is read", func() bool {
			return s.checkOffset(offsets.route(), readersGroup, 0, func(offset int64) { committed = offset }) == nil
		})
		s.want(committed == 50, "the group is at offset %d", committed)
	})
}

func TestInternalTopicsGainCopiesAsBrokersJoinUnlessTheFactorIsStated(t *testing.T) {
	p := defaultPlan("transaction.state.log.replication.factor", "1")
	p.brokers = []int32{1}
	runScenario(t, p, func(s scenario) {
		topic := s.createWithFactor(logTopic, -1)
		offsets, states := s.coordinatorTopics()
		offsets.commitOffset(1)
		time.Sleep(5*time.Minute + time.Second) // Until then the topic is new, and would gain copies too.
		s.close()
		fresh := s.createWithFactor("fresh", -1)
		s.addBroker(2)
		offsets.awaitISR(5*time.Second, 1, 2)
		s.addBroker(3)
		offsets.awaitISR(5*time.Second, 1, 2, 3)
		fresh.awaitISR(5*time.Second, 1, 2, 3)
		s.within(5*time.Second, "the mark is gone", func() bool { return s.image().Topic(group.Topic).Config[config.AddReplicasKey] == "" })
		offsets.wantSetting("min.insync.replicas", "2")
		s.want(len(states.state().Replicas) == 1 && len(topic.state().Replicas) == 1, "other topics gained copies: %+v, %+v", states.state(), topic.state())

		s.machine(1).stop()
		offsets.awaitLeader(time.Second, 2, 3)
		s.within(5*time.Second, "the offset is read from a new copy", func() bool { return offsets.fetchOffset(offsets.route()) == nil })
	})
}

func TestANewBrokerWithoutTheRetentionLineDeletesNothing(t *testing.T) {
	p := defaultPlan("log.retention.ms", "-1", "log.retention.check.interval.ms", "1000")
	runScenario(t, p, func(s scenario) {
		// Broker 4's own limits would delete all but the last segment at once.
		s.addBroker(4, "log.retention.ms", "1000", "log.retention.bytes", "1")
		s.addBroker(5, "log.retention.ms", "")
		topic := s.newTopic("t", 4, 5, 1)
		topic.write(200)
		time.Sleep(10 * time.Second)
		topic.wantReadable(4, 200)
		topic.wantSetting("retention.ms", "-1")
		s.awaitLog(0, event.Broker, "log.retention.ms is -1 on brokers 1, 2, 3, but 1000 on broker 4, but 604800000 (the default) on broker 5; -1 applies on all")
	})
}

func TestAClusterWideValueFallsOnceEveryFileAgrees(t *testing.T) {
	runScenario(t, defaultPlan("log.retention.ms", "-1", "min.insync.replicas", "3"), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		for _, id := range s.plan.brokers {
			topic.wantSetting("retention.ms", "-1")
			topic.wantSetting(metadata.MinISRKey, "3")
			s.editFile(id, "log.retention.ms", "3600000", metadata.MinISRKey, "2")
		}
		topic.wantSetting("retention.ms", "3600000")
		topic.wantSetting(metadata.MinISRKey, "2")
	})
}
