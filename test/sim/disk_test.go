package sim

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// fill leaves no free byte on a disk.
func (s scenario) fill(m *machine) {
	usage, err := m.disk.Usage("/")
	s.check(err)
	m.disk.SetCapacity(usage.Total - usage.Free)
}

func TestFullDiskRefusesWritesAndRecoversByItself(t *testing.T) {
	for name, makeRoom := range map[string]func(testTopic){
		"deleted records": func(old testTopic) { old.check(old.deleteRecords(old.route(), 200)) },
		"deleted topic":   func(old testTopic) { old.check(old.deleteTopic(old.route().id)) },
		"retention":       func(old testTopic) { old.history.Trim(old.route().partition(), 200); time.Sleep(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			p := statedPlan()
			p.controllers = p.brokers
			runScenario(t, p, func(s scenario) {
				m, topic, old := s.machine(1), s.newTopic("t", 1), s.newTopic("old", 1)
				if name == "retention" {
					old.configure("retention.ms", "60000")
				}
				old.write(200)
				topic.write(10)
				s.fill(m)
				for range 2 {
					err := topic.tryWrite(1)
					s.want(errors.Is(err, kerr.KafkaStorageError) && kerr.IsRetriable(err), "a write to a full disk got %v", err)
					topic.wantReadable(1, 10)
					m.kill()
					time.Sleep(time.Second)
					s.fill(m)
					m.start()
					s.within(5*time.Second, "the node serves from a full disk", func() bool { return m.image() != nil })
					topic.awaitLeader(time.Second, 1)
				}
				s.close()
				makeRoom(old)
				s.within(15*time.Second, "writes resume", func() bool { return topic.tryWrite(1) == nil })
				s.awaitLog(15*time.Second, event.Disk, "has room again")
			})
		})
	}
}

// A follower that cannot append must still learn what it may delete.
func TestFullFollowerMakesRoomByDeletedRecords(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(200)
		s.fill(s.machine(3))
		topic.write(10)
		topic.awaitISR(0, 1, 2)
		_ = s.deleteRecords(topic.route(), 150) // Broker 3 cannot confirm it before it has caught up.
		topic.awaitISR(20*time.Second, 1, 2, 3)
	})
}

func TestDisksFilledByACompactedTopicRecoverByThemselves(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		const capacity = 60_000
		for _, id := range s.plan.brokers {
			s.machine(id).disk.SetCapacity(capacity)
		}
		// By its settings alone it would neither roll nor be compacted.
		topic := s.newTopic(tableTopic, 1, 2, 3)
		topic.configure("internal.segment.bytes", "1000000")
		topic.configure("segment.ms", "86400000")
		topic.configure("delete.retention.ms", "86400000")
		topic.configure("min.cleanable.dirty.ratio", "1")
		topic.write(1)
		for range 5 * capacity / 2000 { // Ten records take about 2,000 bytes.
			s.within(30*time.Second, "writes resume", func() bool { return topic.state().Leader > 0 && topic.tryWrite(10) == nil })
		}
		s.awaitLog(0, event.Disk, "is full")
		s.awaitLog(0, event.Disk, "has room again")
	})
}

func (s testTopic) configure(key, value string) {
	response, err := ask[*kmsg.IncrementalAlterConfigsResponse](s.client, s.anyBroker(), 1, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.name,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
		}},
	})
	s.check(err)
	s.check(kerr.ErrorForCode(response.Resources[0].ErrorCode))
}

func TestFailedDirectoryTakesOnlyItsOwnPartitionsOffline(t *testing.T) {
	p := statedPlan()
	p.logDirs = []string{"/a", "/b"}
	runScenario(t, p, func(s scenario) {
		m := s.machine(1)
		lone, spared, copied := s.newTopic("lone", 1), s.newTopic("spared", 1), s.newTopic("copied", 1, 2, 3)
		for _, topic := range []testTopic{lone, spared, copied} {
			topic.write(5)
		}
		s.want(len(m.segments("/a")) == 2 && len(m.segments("/b/spared-0")) == 1, "the logs are not where this test expects them")
		m.failDirectory("/a")
		err := lone.tryWrite(1)
		s.want(kerr.IsRetriable(err), "a write to a failed directory got %v", err)
		lone.awaitLeader(time.Second, metadata.NoBroker)
		copied.awaitLeader(time.Second, 2, 3)
		copied.write(5)
		spared.write(5)
		spared.wantReadable(1, 10)
		m.diskFault.Store(nil)
		m.stop()
	})
}

func (m *machine) failDirectory(dir string) {
	m.mayExit.Store(true)
	m.diskFault.Store(new(vfs.Hook(func(op vfs.Op) error {
		if strings.HasPrefix(op.Path, dir) {
			return errors.New("input/output error")
		}
		return nil
	})))
}

func TestLogOfADeletedTopicInAMendedDirectoryDisplacesNothing(t *testing.T) {
	for _, dirs := range [][]string{{"/a", "/b"}, {"/b", "/a"}} {
		p := statedPlan()
		p.logDirs = []string{"/a", "/b"}
		runScenario(t, p, func(s scenario) {
			m := s.machine(1)
			if dirs[0] == "/b" {
				s.newTopic("filler", 1)
			}
			old := s.newTopic(tempTopic, 1)
			old.write(20)
			m.failDirectory(dirs[0])
			s.want(old.tryWrite(1) != nil, "the log is not in %s", dirs[0])
			s.check(s.deleteTopic(old.route().id))
			s.within(time.Second, "the topic is gone", func() bool { return s.image().Topic(tempTopic) == nil })
			s.check(s.tryCreate(kmsg.CreateTopicsRequestTopic{
				Topic: tempTopic, NumPartitions: -1, ReplicationFactor: -1,
				ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1}}},
			}))
			old.write(5)
			m.diskFault.Store(nil)
			m.stop()
			s.want(s.recover(), "the broker did not return")
			old.wantReadable(1, 5)
		})
	}
}
