package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/test/checker"
)

func bucketPlan(settings ...string) plan {
	p := statedPlan(settings...).withBucket()
	p.flush = true
	return p
}

func everyRequest(f bucket.Fault) func(bucket.Op, string) bucket.Fault {
	return func(bucket.Op, string) bucket.Fault { return f }
}

func (s testTopic) remote() status.Remote {
	if r := s.replica(s.state().Leader, s.route()).Remote; r != nil {
		return *r
	}
	return status.Remote{}
}

func (s testTopic) awaitRemote(what string, ok func(status.Remote) bool) {
	s.t.Helper()
	for start := time.Now(); !ok(s.remote()); time.Sleep(500 * time.Millisecond) {
		s.want(time.Since(start) < 2*time.Minute, "not in time: %s. The leader says %+v", what, s.remote())
	}
}

// awaitOffloaded waits until the records below an offset are only in the bucket.
func (s testTopic) awaitOffloaded(end int64) {
	s.t.Helper()
	s.awaitRemote("the local segments are gone", func(r status.Remote) bool { return r.LocalStart >= end })
}

func (s testTopic) offset(timestamp int64) (int64, error) {
	r := s.route()
	response, err := ask[*kmsg.ListOffsetsResponse](s.client, r.leader, 11, &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: r.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}})
	s.check(err)
	return response.Topics[0].Partitions[0].Offset, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

func (s testTopic) wantOffsets(want map[int64]int64) {
	s.t.Helper()
	for timestamp, offset := range want {
		got, err := s.offset(timestamp)
		s.want(err == nil && got == offset, "ListOffsets(%d) gave %d and error %v, want %d", timestamp, got, err, offset)
	}
}

func (s testTopic) tryConfigure(pairs ...string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.name}
	for pair := range slices.Chunk(pairs, 2) {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: pair[0], Value: &pair[1]})
	}
	response, err := ask[*kmsg.IncrementalAlterConfigsResponse](s.client, s.state().Leader, 1,
		&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}})
	s.check(err)
	time.Sleep(100 * time.Millisecond) // All brokers hear of it.
	return kerr.ErrorForCode(response.Resources[0].ErrorCode)
}

func (s testTopic) failOver(to ...int32) {
	s.t.Helper()
	s.machine(s.state().Leader).kill()
	s.awaitLeader(15*time.Second, to...)
	time.Sleep(10 * time.Millisecond)
}

// startAlone starts a broker while no other runs, and waits for its election.
func (s testTopic) startAlone(id int32) {
	s.t.Helper()
	s.machine(id).start()
	s.within(time.Minute, "the broker serves", func() bool { return s.machine(id).image() != nil })
	s.awaitLeader(time.Minute, id)
}

func TestTieredRecordsOutliveTheirSegmentsAndTheirLeader(t *testing.T) {
	runScenario(t, bucketPlan(), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		topic.wantOffsets(map[int64]int64{replica.Earliest: 0, replica.EarliestLocal: 0, replica.LatestTiered: -1, replica.EarliestPendingUpload: 0})
		topic.write(100)
		topic.awaitOffloaded(100)
		topic.wantOffsets(map[int64]int64{replica.Earliest: 0, replica.EarliestLocal: 100, replica.LatestTiered: 99, replica.EarliestPendingUpload: 100, 0: 0})
		_, err := topic.read(2)
		s.want(errors.Is(err, kerr.NotLeaderForPartition), "a follower answered %v for an offset that is in the bucket", err)

		s.check(s.deleteRecords(topic.route(), 30))
		topic.failOver(2)
		topic.write(1)
		topic.wantOffsets(map[int64]int64{replica.Earliest: 30, 0: 30})
		topic.wantReadable(2, 71)
	})
}

func TestRecordsDeletedByTurningTieringOffDoNotComeBack(t *testing.T) {
	runScenario(t, bucketPlan(), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		for end := int64(20); end <= 60; end += 20 { // The leader's turn may happen to come between.
			topic.write(20)
			topic.awaitOffloaded(end)
			s.check(topic.tryConfigure(config.TieredKey, "false", "remote.log.delete.on.disable", "true"))
			s.check(topic.tryConfigure(config.TieredKey, "true"))
			topic.wantOffsets(map[int64]int64{replica.Earliest: end})
		}
		topic.drop()
	})
}

func TestEmptyReplicaCopiesOnlyWhatIsNotUploaded(t *testing.T) {
	runScenario(t, bucketPlan("log.local.retention.ms", "-2"), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		topic.write(100)
		topic.awaitRemote("all is uploaded", func(r status.Remote) bool { return r.End == 100 })
		s.bucket.SetFaults(everyRequest(bucket.Fault{Stall: true})) // The follower needs no bucket.
		topic.write(5)
		s.machine(2).destroy(s.machine(2).disk.Wipe)
		topic.awaitISR(15*time.Second, 1, 3)
		s.machine(2).start()
		topic.awaitISR(15*time.Second, 1, 2, 3)
		copied := s.replica(2, topic.route())
		s.want(copied.Start == 100 && copied.End == 105, "broker 2 has offsets %d to %d, want 100 to 105", copied.Start, copied.End)

		s.bucket.SetFaults(nil)
		topic.failOver(2)
		topic.wantReadable(2, 105)
	})
}

func TestBucketOutageStopsOnlyUploadsAndOldReads(t *testing.T) {
	for name, fault := range map[string]bucket.Fault{"stalled": {Stall: true}, "refusing": {Fail: true}, "losing replies": {LoseReply: true}} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, bucketPlan(), func(s scenario) { outlastTheBucket(s, fault) })
		})
	}
}

func outlastTheBucket(s scenario, fault bucket.Fault) {
	topic := s.newTopic(logTopic, 1, 2, 3)
	topic.write(50)
	topic.awaitOffloaded(50)
	s.bucket.SetFaults(everyRequest(fault))
	topic.write(50)
	time.Sleep(5 * uploadInterval)
	topic.failOver(2)
	began := time.Now()
	topic.write(1)
	got, err := s.fetch(topic.route(), 2, checker.Uncommitted, 100, 0)
	s.want(err == nil && len(got.entries) == 1 && time.Since(began) < 100*time.Millisecond, "the tail gave %v and %v after %v", got.entries, err, time.Since(began))
	got, err = s.fetch(topic.route(), 2, checker.Uncommitted, 0, time.Second)
	s.want(len(got.entries) == 0 && (err == nil || errors.Is(err, kerr.KafkaStorageError)), "an old read gave %v and %v", got.entries, err)
	_, err = topic.offset(replica.Earliest)
	s.want(errors.Is(err, kerr.OffsetNotAvailable), "the earliest offset gave %v", err)
	topic.awaitRemote("the leader names the problem", func(r status.Remote) bool { return r.Problem != "" && !r.PendingSince.IsZero() })
	if r := topic.remote(); r.LocalStart != 50 {
		s.history.Report(checker.Lost, "the local log starts at %d, and only 50 records were uploaded", r.LocalStart)
	}

	s.bucket.SetFaults(nil)
	topic.awaitOffloaded(101)
	topic.wantReadable(2, 101)
}

func TestDamagedOrMissingObjectIsAnErrorThatNamesIt(t *testing.T) {
	runScenario(t, bucketPlan(), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		topic.write(100)
		topic.awaitOffloaded(100)
		key := s.objects(".segment")[1]
		whole, err := bucket.Read(s.ctx, s.bucket, key)
		s.check(err)
		flipped := slices.Clone(whole)
		flipped[7] ^= 1 // The first batch's offset, which its checksum does not cover.
		for _, harm := range []func() error{
			func() error { return bucket.Write(s.ctx, s.bucket, key, flipped) },
			func() error { return bucket.Write(s.ctx, s.bucket, key, whole[:len(whole)-1]) },
			func() error { return s.bucket.Delete(s.ctx, key) },
		} {
			s.check(harm())
			time.Sleep(2 * time.Second)
			count, err := topic.read(1)
			s.want(errors.Is(err, kerr.KafkaStorageError) && count > 0 && count < 100, "the read gave %d records and %v", count, err)
		}
		name := strings.TrimPrefix(key, "sim/shared/")
		s.want(s.timeline.mentions(event.Disk, name) && strings.Contains(topic.remote().Problem, name), "nothing names %s", name)
		s.check(bucket.Write(s.ctx, s.bucket, key, whole))
		time.Sleep(2 * time.Second)
	})
}

func TestMissingFolderIsAnErrorOnEveryLeader(t *testing.T) {
	runScenario(t, bucketPlan(), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		topic.write(50)
		topic.awaitOffloaded(50)
		time.Sleep(10 * time.Second) // Every replica has stored what it left to the bucket.
		folder, objects := fmt.Sprintf("topics/%x/0/", topic.route().id), map[string][]byte{}
		for _, key := range s.objects(folder) {
			data, err := bucket.Read(s.ctx, s.bucket, key)
			s.check(errors.Join(err, s.bucket.Delete(s.ctx, key)))
			objects[key] = data
		}
		wantError := func() {
			topic.awaitRemote("the leader names the folder", func(r status.Remote) bool { return strings.Contains(r.Problem, folder) })
			start, err := topic.offset(replica.Earliest)
			s.want(errors.Is(err, kerr.OffsetNotAvailable), "the earliest offset is %d, with error %v", start, err)
			_, err = s.fetch(topic.route(), topic.state().Leader, checker.Uncommitted, 0, time.Second)
			s.want(errors.Is(err, kerr.KafkaStorageError), "an old read gave %v", err)
			topic.write(1)
		}
		topic.failOver(2)
		wantError()
		for _, id := range s.plan.brokers {
			s.machine(id).kill()
		}
		s.close()
		s.recover()
		wantError()

		for key, data := range objects {
			s.check(bucket.Write(s.ctx, s.bucket, key, data))
		}
		topic.awaitOffloaded(52)
		topic.wantReadable(topic.state().Leader, 52)
	})
}

func TestTieringIsTurnedOffOnlyWithItsSwitch(t *testing.T) {
	runScenario(t, bucketPlan(config.BackupKey, "false"), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		topic.write(50)
		topic.awaitOffloaded(50)
		for _, refused := range [][]string{
			{config.TieredKey, "false"}, {"cleanup.policy", "compact,delete"}, {"retention.ms", "500"}, {"local.retention.ms", "-1"},
			{"retention.bytes", "1", "local.retention.bytes", "2"}, {"remote.log.copy.disable", "true"},
			{config.RestoreKey, config.Restore{Stage: config.RestoreAdopting, Cluster: "other"}.String()},
		} {
			err := topic.tryConfigure(refused...)
			s.want(errors.Is(err, kerr.InvalidConfig), "%v gave %v", refused, err)
		}
		s.check(topic.tryConfigure("remote.log.copy.disable", "true", "local.retention.ms", "-2"))
		topic.write(10)
		time.Sleep(2 * uploadInterval)
		topic.wantOffsets(map[int64]int64{replica.LatestTiered: 49})
		topic.wantReadable(1, 60)

		s.history.Trim(topic.route().partition(), 50)
		s.check(topic.tryConfigure(config.TieredKey, "false", "remote.log.delete.on.disable", "true"))
		topic.wantOffsets(map[int64]int64{replica.Earliest: 50, replica.LatestTiered: -1})
		s.within(time.Minute, "the objects are deleted", func() bool { return len(s.objects("/objects/")) == 0 })
	})
}

func TestTieringNeedsABucketOnEveryBroker(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		for _, key := range []string{config.TieredKey, config.BackupKey} {
			err := topic.tryConfigure(key, "true")
			s.want(errors.Is(err, kerr.InvalidConfig), "%s gave %v", key, err)
		}
	})
}

// restore creates a topic from the objects of another, as `tidemark restore` does.
func (s scenario) restore(name string, source [16]byte, settings ...string) testTopic {
	from := config.Restore{Stage: config.RestoreAdopting, Cluster: s.image().ClusterID, TopicID: source}
	s.check(s.tryCreate(kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: 1, ReplicationFactor: 3, Configs: configs(append(settings, config.RestoreKey, from.String())...),
	}))
	s.within(time.Second, "all brokers know "+name, func() bool { return s.checkHealthy() == nil })
	topic := testTopic{s, name}
	topic.awaitRemote("it is restored", func(r status.Remote) bool { return r.Restored })
	err := topic.tryWrite(1)
	s.want(errors.Is(err, kerr.NotEnoughReplicas), "a write during the restore gave %v", err)
	from.Stage = config.RestoreDone
	s.check(topic.tryConfigure(config.RestoreKey, from.String()))
	return topic
}

// drop deletes a topic, which the checker then leaves out.
func (s testTopic) drop() (id [16]byte) {
	id = s.route().id
	s.check(s.deleteTopic(id))
	return id
}

// batches returns a topic's committed batches from its start, without the checker.
func (s testTopic) batches() (all []batch.Batch, entries []checker.Entry) {
	s.t.Helper()
	s.close()
	from, err := s.offset(replica.Earliest)
	for r := s.route(); err == nil; {
		var got fetched
		if got, err = s.fetch(r, r.leader, checker.Committed, from, 0); got.next == from {
			break
		}
		for rest := got.RecordBatches; len(rest) > 0; rest = rest[batch.Batch(rest).Size():] {
			all = append(all, rest[:batch.Batch(rest).Size()])
		}
		entries, from = append(entries, got.entries...), got.next
	}
	s.check(err)
	return all, entries
}

func sameRecords(a, b []checker.Entry) bool {
	return slices.EqualFunc(a, b, func(a, b checker.Entry) bool { return a.Offset == b.Offset && a.ID == b.ID })
}

func TestDeletedTopicIsRestoredAtItsOffsetsAndThenCleanedUp(t *testing.T) {
	runScenario(t, bucketPlan(), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		topic.write(20)
		topic.failOver(2)
		s.recover()
		topic.write(1000) // Enough for a page.
		s.check(s.deleteRecords(topic.route(), 7))
		topic.awaitOffloaded(1020)
		_, want := topic.batches()
		source := topic.drop()
		time.Sleep(deletedLifetime / 2)

		// The source outlives its time for as long as the restored topic has not copied it.
		s.bucket.SetFaults(func(op bucket.Op, key string) bucket.Fault {
			return bucket.Fault{Fail: op == bucket.OpPut && strings.HasSuffix(key, ".segment")}
		})
		restored := s.restore("restored", source, config.TieredKey, "true")
		time.Sleep(2 * deletedLifetime)
		batches, got := restored.batches()
		s.want(len(want) == 1013 && sameRecords(got, want), "%d records were restored, of %d", len(got), len(want))
		s.want(!slices.ContainsFunc(batches, func(b batch.Batch) bool { return b.LeaderEpoch() != 0 }), "a batch has an epoch of its source")

		needSource := func() int {
			node, err := status.Ask(s.ctx, s.peer(restored.state().Leader), status.Request{})
			s.check(err)
			return node.Bucket.Restoring
		}
		s.want(needSource() == 1, "the leader does not say that it needs the source")

		s.bucket.SetFaults(nil)
		s.within(2*deletedLifetime, "the source is deleted", func() bool { return len(s.objects(fmt.Sprintf("%x", source))) == 0 })
		s.want(needSource() == 0, "the leader says that it still needs the source")
		restored.failOver(slices.DeleteFunc([]int32{1, 2, 3}, func(id int32) bool { return id == restored.state().Leader })...)
		restored.write(1)
		_, got = restored.batches()
		s.want(len(got) == 1014 && sameRecords(got[:1013], want) && got[1013].Offset == 1020, "after the source went, %d records are left", len(got))
		s.recover()
		restored.drop()
	})
}

// table returns the last value of each key that has one.
func (s testTopic) table() map[string]checker.ID {
	values := map[string]checker.ID{}
	batches, _ := s.batches()
	for _, b := range batches {
		for r, err := range b.Records() {
			s.check(err)
			if values[string(r.Key)] = idOf(r); r.Value == nil {
				delete(values, string(r.Key))
			}
		}
	}
	return values
}

// backUpATable deletes keys while the bucket is down for longer than tombstones are kept.
func backUpATable(s scenario) {
	topic := s.newTopic(tableTopic, 1, 2, 3)
	for round := range 4 {
		if round%2 == 1 {
			s.bucket.SetFaults(everyRequest(bucket.Fault{Fail: true}))
		}
		for range 6 {
			topic.write(30)
			time.Sleep(6 * time.Second)
		}
		s.bucket.SetFaults(nil)
	}
	topic.awaitRemote("all is uploaded", func(r status.Remote) bool { return r.End == 720 })
	restored := s.restore("restored", topic.route().id, "cleanup.policy", "compact")
	if got, want := restored.table(), topic.table(); !maps.Equal(got, want) || len(want) == 0 {
		s.history.Report(checker.Revived, "the restored table is %v, and the original %v", got, want)
	}
	restored.wantOffsets(map[int64]int64{replica.Latest: 720})
	restored.drop()
}

func TestCompactedTopicIsBackedUpWithItsDeletions(t *testing.T) {
	runScenario(t, bucketPlan(), backUpATable)
}

func TestUncleanLeaderTakesWhatTheBucketHas(t *testing.T) {
	for _, name := range []string{logTopic, tableTopic} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, bucketPlan("unclean.leader.election.enable", "true"), func(s scenario) {
				topic := s.newTopic(name, 1, 2, 3)
				topic.write(10)
				s.machine(3).kill()
				topic.awaitISR(15*time.Second, 1, 2)
				topic.write(90)
				topic.awaitRemote("all is uploaded", func(r status.Remote) bool { return r.End == 100 })
				for _, id := range []int32{1, 2} {
					s.machine(id).destroy(s.machine(id).disk.Wipe)
				}
				topic.startAlone(3)
				s.awaitLog(5*time.Second, event.Repair, "up to offset 100 from the bucket")
			})
		})
	}
}

// KAFKA-14915, KAFKA-19462 and KAFKA-19795: a fetch served one remote partition, and overran its limits.
func TestFetchServesEveryRemotePartitionWithinItsLimits(t *testing.T) {
	runScenario(t, bucketPlan(), func(s scenario) {
		request := kmsg.NewPtrFetchRequest()
		request.MaxWaitMillis, request.MinBytes = 1000, 1
		for i := range 4 {
			topic := s.newTopic(fmt.Sprint("t", i), 1, 2, 3)
			topic.write(20)
			topic.awaitOffloaded(20)
			p := kmsg.NewFetchRequestTopicPartition()
			p.PartitionMaxBytes = 600
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{TopicID: topic.route().id, Partitions: []kmsg.FetchRequestTopicPartition{p}})
		}
		sizes := func(maxBytes int32) (served, total int) {
			request.MaxBytes = maxBytes
			response, err := ask[*kmsg.FetchResponse](s.client, 1, 13, request)
			s.check(err)
			for _, topic := range response.Topics {
				size := len(topic.Partitions[0].RecordBatches)
				s.want(size <= 600, "a partition has %d bytes", size)
				served, total = served+min(size, 1), total+size
			}
			return served, total
		}
		sizes(1 << 20) // It may be answered as soon as one has been read from the bucket.
		time.Sleep(100 * time.Millisecond)
		served, _ := sizes(1 << 20)
		s.want(served == 4, "%d partitions were served", served)
		served, total := sizes(1000)
		s.want(served >= 2 && total <= 1000, "%d partitions were served %d bytes", served, total)
		served, _ = sizes(1)
		s.want(served == 1, "%d partitions were served beyond the limit", served)
	})
}

func writeWhileTheBucketRefuses(s scenario) {
	s.bucket.SetFaults(everyRequest(bucket.Fault{Fail: true}))
	topic := s.newTopic(logTopic, 1, 2, 3)
	topic.write(50)
	time.Sleep(30 * time.Second)
	start := topic.remote().LocalStart
	s.bucket.SetFaults(nil)
	if start > 0 {
		s.history.Report(checker.Lost, "the local log starts at %d, and nothing was uploaded", start)
		s.check(s.deleteRecords(topic.route(), start)) // Or the run's last read would fail.
	}
	time.Sleep(2 * uploadInterval)
}

func TestNothingLeavesTheDiskBeforeItsUpload(t *testing.T) {
	runScenario(t, bucketPlan(), writeWhileTheBucketRefuses)
}
