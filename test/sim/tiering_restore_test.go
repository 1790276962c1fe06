package sim

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/test/checker"
)

// purge writes to a table while its backup is off, until tombstones have been dropped. It is then uploaded anew.
func (s testTopic) purge() {
	s.t.Helper()
	s.check(s.tryConfigure(config.BackupKey, "false"))
	for range 6 {
		s.write(30)
		time.Sleep(6 * time.Second)
	}
	s.check(s.tryConfigure(config.BackupKey, "true"))
	end := s.replica(s.state().Leader, s.route()).End
	s.awaitRemote("all is uploaded", func(r status.Remote) bool { return r.End == end })
	time.Sleep(2 * time.Second) // The old copy is deleted.
}

// beginRestore returns a restored table whose import is stuck after the source's first object.
func (s testTopic) beginRestore(name string) testTopic {
	objects := s.objects(".segment")
	s.bucket.SetFaults(func(op bucket.Op, key string) bucket.Fault {
		return bucket.Fault{Fail: op == bucket.OpGet && slices.Index(objects, "sim/shared/"+key) > 0}
	})
	from := config.Restore{Stage: config.RestoreAdopting, Cluster: s.image().ClusterID, TopicID: s.route().id}
	s.check(s.tryCreate(kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: 1, ReplicationFactor: 3, Configs: configs("cleanup.policy", "compact", config.RestoreKey, from.String()),
	}))
	s.within(time.Second, "all brokers know "+name, func() bool { return s.checkHealthy() == nil })
	restored := testTopic{s.scenario, name}
	restored.awaitRemote("it is stuck", func(r status.Remote) bool { return strings.Contains(r.Problem, bucket.ErrInjected.Error()) })
	s.want(s.replica(restored.state().Leader, restored.route()).End > 0, "nothing was imported")
	return restored
}

func TestRestoreOfATableGoesOnOnlyIfItHasMissedNoTombstone(t *testing.T) {
	runScenario(t, bucketPlan(), func(s scenario) {
		source := s.newTopic(tableTopic, 1, 2, 3)
		source.write(60)
		source.purge()

		restored := source.beginRestore("overtaken")
		source.purge()
		s.bucket.SetFaults(nil)
		restored.awaitRemote("it is given up", func(r status.Remote) bool { return r.RestoreFailed && !r.Restored })
		restored.drop()

		restored = source.beginRestore("restored")
		restored.failOver(slices.DeleteFunc([]int32{1, 2, 3}, func(id int32) bool { return id == restored.state().Leader })...)
		s.bucket.SetFaults(nil)
		s.recover()
		restored.awaitRemote("it is restored", func(r status.Remote) bool { return r.Restored })
		s.want(maps.Equal(restored.table(), source.table()), "the restored table is %v, and the original %v", restored.table(), source.table())
		restored.drop()
	})
}

// leaveOlderVolumes stops every broker, and leaves 2 and 3 with volumes from before tombstones that the
// bucket no longer has. It returns the table as it was.
func (s testTopic) leaveOlderVolumes() map[string]checker.ID {
	s.write(60)
	second, third := s.machine(2), s.machine(3)
	olderSecond, olderThird := second.disk.Clone(), third.disk.Clone()
	s.purge()
	table := s.table()
	third.kill()
	s.awaitISR(15*time.Second, 1, 2)
	s.machine(1).destroy(s.machine(1).disk.Wipe)
	second.kill()
	second.disk, third.disk = olderSecond, olderThird
	return table
}

func TestUncleanLeaderRevivesNoKeyThatTheBucketHasDropped(t *testing.T) {
	runScenario(t, bucketPlan("unclean.leader.election.enable", "true"), func(s scenario) {
		topic := s.newTopic(tableTopic, 1, 2, 3)
		want := topic.leaveOlderVolumes()
		topic.startAlone(3)
		s.awaitLog(5*time.Second, event.Repair, "up to offset 240 from the bucket")
		s.want(maps.Equal(topic.table(), want), "the new leader has %v, want %v", topic.table(), want)
		s.machine(2).start()
		topic.awaitISR(time.Minute, 2, 3)
		topic.failOver(2)
		s.want(maps.Equal(topic.table(), want), "its follower has %v, want %v", topic.table(), want)
	})
}

// A leader that forgot how far the copy is purged would let a follower keep the deleted keys.
func TestUncleanLeaderRemembersWhatTheBucketHasDropped(t *testing.T) {
	for name, mishap := range map[string]func(testTopic, *machine){
		"a power loss after a write": func(topic testTopic, m *machine) {
			topic.write(1)
			m.losePower()
		},
		"the loss of its offsets file": func(topic testTopic, m *machine) {
			time.Sleep(10 * time.Second) // The file is written.
			m.kill()
			topic.check(m.disk.Mount().Remove("/a/offsets.journal"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, bucketPlan("unclean.leader.election.enable", "true", "min.insync.replicas", "1"), func(s scenario) {
				topic, third := s.newTopic(tableTopic, 1, 2, 3), s.machine(3)
				topic.leaveOlderVolumes()
				third.disk.Wipe()
				topic.startAlone(3)
				s.within(5*time.Second, "it leads", func() bool { return s.replica(3, topic.route()).Role == status.Leader })
				mishap(topic, third)
				time.Sleep(5 * time.Second)
				topic.startAlone(3)
				s.machine(2).start()
				topic.awaitISR(time.Minute, 2, 3)
				want := topic.table()
				topic.failOver(2)
				s.want(maps.Equal(topic.table(), want), "its follower has %v, want %v", topic.table(), want)
			})
		})
	}
}

func TestUncleanLeaderThatGaveUpItsLogWaitsForTheBucketAfterARestart(t *testing.T) {
	runScenario(t, bucketPlan("unclean.leader.election.enable", "true"), func(s scenario) {
		topic, third := s.newTopic(tableTopic, 1, 2, 3), s.machine(3)
		want := topic.leaveOlderVolumes()
		// The power fails as the first of the bucket's records is written, and the bucket with it.
		var setAside, halfway atomic.Bool
		third.disk.SetHook(func(op vfs.Op) error {
			if strings.Contains(op.Path, "set-aside") {
				setAside.Store(true)
			} else if setAside.Load() && op.Kind == vfs.OpWrite && strings.Contains(op.Path, tableTopic) && !halfway.Swap(true) {
				s.bucket.SetFaults(everyRequest(bucket.Fault{Fail: true}))
				time.Sleep(time.Second)
			}
			return nil
		})
		third.start()
		s.within(2*time.Minute, "the download begins", halfway.Load)
		third.losePower()
		time.Sleep(5 * time.Second)

		topic.startAlone(3)
		time.Sleep(15 * time.Second)
		partial := s.replica(3, topic.route())
		s.want(partial.Role != status.Leader, "broker 3 leads with a log that ends at offset %d", partial.End)
		s.bucket.SetFaults(nil)
		s.awaitLog(5*time.Second, event.Repair, "up to offset 240 from the bucket")
		s.within(time.Second, "it leads", func() bool { return s.replica(3, topic.route()).Role == status.Leader })
		s.want(maps.Equal(topic.table(), want), "the new leader has %v, want %v", topic.table(), want)

		// Now that it has everything, it need not wait again.
		third.losePower()
		time.Sleep(5 * time.Second)
		s.bucket.SetFaults(everyRequest(bucket.Fault{Fail: true}))
		topic.startAlone(3)
		s.within(15*time.Second, "it leads without the bucket", func() bool { return s.replica(3, topic.route()).Role == status.Leader })
		s.want(maps.Equal(topic.table(), want), "after a power loss it has %v, want %v", topic.table(), want)
		s.bucket.SetFaults(nil)
	})
}

func TestATopicsOwnCopyLagIsNoTrailingBucket(t *testing.T) {
	runScenario(t, bucketPlan(config.BackupKey, "false"), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		s.check(topic.tryConfigure("remote.copy.lag.ms", "3600000", "local.retention.ms", "-2"))
		health := func() *status.Bucket {
			node, err := status.Ask(s.ctx, s.peer(1), status.Request{})
			s.check(err)
			return node.Bucket
		}
		topic.write(5)
		time.Sleep(uploadInterval + 70*time.Second)
		s.want(topic.remote().PendingBytes > 0 && !health().Behind(), "with %+v, the broker says %+v", topic.remote(), health())

		// A backup does not wait for the copy lag, so the same records are now late.
		s.bucket.SetFaults(func(_ bucket.Op, key string) bucket.Fault {
			return bucket.Fault{Fail: strings.HasSuffix(key, ".segment")}
		})
		s.check(topic.tryConfigure(config.BackupKey, "true"))
		s.want(health().Behind(), "with %+v, the broker says %+v", topic.remote(), health())
		s.bucket.SetFaults(nil)
		topic.awaitRemote("all is uploaded", func(r status.Remote) bool { return r.End == 5 })
		s.want(!health().Behind(), "after the upload, the broker says %+v", health())
	})
}

func TestOneSettingBacksUpEveryTopicWithinTheInterval(t *testing.T) {
	runScenario(t, bucketPlan(config.BackupKey, "false"), func(s scenario) {
		topic := s.newTopic(tableTopic, 1, 2, 3)
		topic.write(1)
		time.Sleep(2 * uploadInterval)
		topic.wantOffsets(map[int64]int64{replica.EarliestLocal: 0, replica.LatestTiered: -1, replica.EarliestPendingUpload: -1})
		s.want(len(s.objects("/topics/")) == 0, "the bucket has %q", s.objects("/topics/"))
		s.check(s.setKeys(kmsg.ConfigResourceTypeBroker, "", config.BackupKey, "true"))
		for end := int64(2); end < 10; end++ {
			topic.write(1)
			time.Sleep(uploadInterval)
			s.want(topic.remote().End == end, "an interval after offset %d was written, the leader says %+v", end-1, topic.remote())
			time.Sleep(upTo(s.rng, uploadInterval))
		}
	})
}

func TestMovedReplicaCopiesOnlyWhatIsNotUploaded(t *testing.T) {
	runScenario(t, bucketPlan("log.local.retention.ms", "-2"), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2)
		topic.write(100)
		topic.awaitRemote("all is uploaded", func(r status.Remote) bool { return r.End == 100 })
		s.assign(logTopic, 0, []int32{1, 2, 3})
		topic.awaitISR(15*time.Second, 1, 2, 3)
		copied := s.replica(3, topic.route())
		s.want(copied.Start == 100 && topic.remote().LocalStart == 0, "broker 3 starts at %d, and its leader at %d", copied.Start, topic.remote().LocalStart)
	})
}

func TestTieringNeedsItsSystemSwitch(t *testing.T) {
	runScenario(t, bucketPlan(config.RemoteSystemKey, "false"), func(s scenario) {
		err := s.newTopic(tableTopic, 1, 2, 3).tryConfigure("cleanup.policy", "delete", config.TieredKey, "true")
		s.want(errors.Is(err, kerr.InvalidConfig), "it gave %v", err)
	})
}

func TestUploadsAndOldReadsKeepToTheirRates(t *testing.T) {
	const rate = 2000
	limited := bucketPlan("remote.log.manager.copy.max.bytes.per.second", "2000", "remote.log.manager.fetch.max.bytes.per.second", "2000")
	runScenario(t, limited, func(s scenario) {
		topic, began := s.newTopic(logTopic, 1, 2, 3), time.Now()
		topic.write(300)
		topic.awaitOffloaded(300)
		least := time.Duration(topic.remote().Bytes/rate) * time.Second * 3 / 4
		s.want(least > 4*uploadInterval && time.Since(began) > least, "the upload took %v, want over %v", time.Since(began), least)
		began = time.Now()
		for from := int64(0); from < 300; {
			got, err := s.fetch(topic.route(), 1, checker.Uncommitted, from, time.Second)
			s.check(err)
			from = got.next
		}
		s.want(time.Since(began) > least, "the read took %v, want over %v", time.Since(began), least)
	})
}
