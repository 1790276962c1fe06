package sim

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/test/checker"
)

// Places in a batch.
const (
	offsetByte = 6  // Its second bit is worth 512.
	epochByte  = 15 // The lowest.
	recordByte = 70
)

// unscrubbed leaves it to readers, followers and recovery to find damage.
func unscrubbed() plan {
	p := statedPlan("tidemark.scrub.bytes.per.second", "0")
	p.flush = true
	return p
}

// writeThousand writes 1,000 records in batches of eight.
func (s testTopic) writeThousand() {
	time.Sleep(10 * time.Millisecond)
	p := &producer{client: s.client, route: s.route()}
	defer p.hangUp()
	s.check(p.identify())
	for range 125 {
		s.check(p.send([]*pendingBatch{p.newBatch(8)}))
	}
}

// copyOn returns all the bytes of a broker's log.
func (s testTopic) copyOn(broker int32) (data []byte) {
	files := s.machine(broker).segments("/a/" + s.name + "-0")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		data = append(data, files[name]...)
	}
	return data
}

// flipAt flips a bit of the batch that starts at an offset of a broker's log.
func (s testTopic) flipAt(broker int32, offset, at, bit int64) {
	s.t.Helper()
	for name, data := range s.machine(broker).segments("/a/" + s.name + "-0") {
		for b, rest, err := batch.Next([]byte(data)); err == nil; b, rest, err = batch.Next(rest) {
			if b.BaseOffset() == offset {
				s.check(s.machine(broker).disk.FlipBit(name, 8*(int64(len(data)-len(rest)-len(b))+at)+bit))
				return
			}
		}
	}
	s.t.Fatalf("broker %d has no batch at offset %d", broker, offset)
}

// wantSent reads from the start like a client that checks nothing, and retries after errors.
// It must be sent exactly the bytes that were written.
func (s testTopic) wantSent(whole []byte) {
	s.t.Helper()
	var sent []byte
	var from int64
	s.within(30*time.Second, "a consumer gets all records", func() bool {
		if r := s.route(); r.leader >= 0 {
			s.close()
			got, _ := s.fetch(r, r.leader, checker.Uncommitted, from, 0)
			sent, from = append(sent, got.RecordBatches...), got.next
		}
		s.want(bytes.HasPrefix(whole, sent), "a consumer was sent a damaged batch")
		return len(sent) == len(whole)
	})
}

// wantWhole has each replica read through its copy, which must come to be what was written.
func (s testTopic) wantWhole(whole []byte) {
	s.t.Helper()
	replicas := slices.Sorted(slices.Values(s.state().Replicas))
	for _, id := range replicas {
		s.within(30*time.Second, fmt.Sprintf("broker %d's copy is whole", id), func() bool {
			_, _ = s.read(id)
			return bytes.Equal(s.copyOn(id), whole)
		})
	}
	s.awaitISR(10*time.Second, replicas...)
}

// eachOutage runs a script for each state that brokers can be in while their bytes flip.
func eachOutage(t *testing.T, script func(s scenario, during func(brokers []int32, flip func()))) {
	for name, halt := range map[string]func(*machine){
		"running": func(*machine) {}, "stopped": (*machine).stop,
		"crashed": withoutWAL((*machine).kill), "without power": withoutWAL((*machine).losePower),
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, unscrubbed(), func(s scenario) {
				script(s, func(brokers []int32, flip func()) {
					time.Sleep(time.Second)
					for _, id := range brokers {
						halt(s.machine(id))
					}
					flip()
					for _, id := range brokers {
						s.machine(id).start()
					}
					s.want(s.recover(), "the cluster did not recover")
				})
			})
		})
	}
}

// A raised epoch once left readers with 200 of the records, and a raised offset with 488.
func TestOneFlippedByteInOneCopyCostsReadersNothing(t *testing.T) {
	for name, flip := range map[string]struct{ offset, at, bit int64 }{
		"epoch": {200, epochByte, 6}, "offset": {488, offsetByte, 1}, "record": {304, recordByte, 0},
		"last epoch": {992, epochByte, 0}, "last offset": {992, offsetByte, 2}, "last record": {992, recordByte, 0},
	} {
		t.Run(name, func(t *testing.T) {
			eachOutage(t, func(s scenario, during func([]int32, func())) {
				topic := s.newTopic("t", 1, 2, 3)
				topic.writeThousand()
				whole := topic.copyOn(1)
				during([]int32{1}, func() { topic.flipAt(1, flip.offset, flip.at, flip.bit) })
				s.electPreferred()
				topic.wantSent(whole)
				topic.wantWhole(whole)
			})
		})
	}
}

func TestCopiesThatAreAllDamagedMendEachOther(t *testing.T) {
	eachOutage(t, func(s scenario, during func([]int32, func())) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.writeThousand()
		whole := topic.copyOn(1)
		during(s.plan.brokers, func() {
			// Each of these batches is whole on one broker only.
			for id, offsets := range map[int32][]int64{1: {992, 96}, 2: {496, 96}, 3: {992, 496}} {
				for _, offset := range offsets {
					topic.flipAt(id, offset, recordByte, 0)
				}
			}
		})
		topic.wantSent(whole)
		topic.wantWhole(whole)
	})
}

func TestTheOnlyCopyRestampsAFlippedOffsetOrEpoch(t *testing.T) {
	eachOutage(t, func(s scenario, during func([]int32, func())) {
		topic := s.newTopic("t", 1)
		topic.writeThousand()
		whole := topic.copyOn(1)
		time.Sleep(5 * time.Second) // The offsets file learns that the last batch is no unfinished write.
		during([]int32{1}, func() {
			topic.flipAt(1, 992, epochByte, 0)
			topic.flipAt(1, 488, offsetByte, 1)
		})
		topic.wantSent(whole)
		topic.write(1)
	})
}

// The epoch that the last batch comes to claim has begun, and nothing was written in it. A replica
// that believed it would be told to cut a committed record, refuse, and stay out of the ISR.
func TestALastBatchWhoseEpochFlipsToOneThatHasBegun(t *testing.T) {
	for name, halt := range map[string]func(*machine){"crash": withoutWAL((*machine).kill), "power loss": withoutWAL((*machine).losePower)} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, unscrubbed(), func(s scenario) {
				topic := s.newTopic("t", 1, 2, 3)
				topic.write(10)
				time.Sleep(10 * time.Second) // The high watermark reaches the disk.
				halt(s.machine(1))
				topic.awaitLeader(15*time.Second, 2)
				skipped := topic.state().LeaderEpoch
				s.machine(2).stop()
				s.machine(2).start()
				topic.awaitISR(10*time.Second, 2, 3)
				topic.write(1)
				s.want(skipped == 1 && topic.state().LeaderEpoch > 1, "the epochs are %d and %d", skipped, topic.state().LeaderEpoch)
				topic.flipAt(1, 9, epochByte, 0)
				s.machine(1).start()
				topic.wantWhole(topic.copyOn(3))
				s.want(!s.timeline.mentions(event.PossibleLoss, "will not follow"), "broker 1 refused to follow")
			})
		})
	}
}

// The leader sends what it has just written unread, and the epoch that it flips to is in order.
func TestFollowersDoNotCopyAnEpochThatFlipsOnItsWayOut(t *testing.T) {
	runScenario(t, unscrubbed(), func(s scenario) {
		topic := s.newTopic("t", 2, 1, 3)
		topic.write(1)
		s.machine(2).stop()
		topic.awaitLeader(time.Second, 1)
		time.Sleep(time.Second)
		s.want(topic.state().LeaderEpoch == 1, "the epoch is %d", topic.state().LeaderEpoch)
		m, position := s.machine(1), int64(len(topic.copyOn(1)))
		var once sync.Once
		m.diskFault.Store(new(vfs.Hook(func(op vfs.Op) error {
			if op.Kind == vfs.OpRead && op.Path == "/a/t-0/00000000000000000000.log" {
				once.Do(func() { _ = m.disk.FlipBit(op.Path, 8*(position+epochByte)) })
			}
			return nil
		})))
		_ = topic.tryWrite(1) // The leader may step down before it commits.
		s.awaitLog(5*time.Second, event.Repair, "Broker 1 mended t-0")
		s.want(!s.timeline.mentions(event.Truncation, "truncated offsets"), "a follower copied the flipped epoch")
	})
}

// A file that has lost its end has no batch to overwrite.
func TestDamageThatNoReplicaCanMendIsCopiedAgain(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(10)
		whole, m := topic.copyOn(2), s.machine(1)
		m.stop()
		s.check(vfs.WriteAtomic(m.disk, "/a/t-0/00000000000000000000.log", whole[:len(whole)/3]))
		m.start()
		s.awaitLog(10*time.Second, event.Repair, "Broker 1 moved the damaged part")
		topic.wantWhole(whole)
	})
}
