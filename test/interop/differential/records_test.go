//go:build interop

package differential

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

const (
	baseTime  = 1_700_000_000_000
	farFuture = 9_000_000_000_000
)

func (s *script) produce() kmsg.Request {
	topic, partition := s.topic(), s.partition()
	w := batch.Builder{Codec: batch.Codec(mostly(s, 0, 1, 2, 3, 4))}
	if one(s, true, false) {
		id := one[int64](s, 1000, 1001)
		next := s.sequences[sequenceKey(s.topicID(topic), partition, id)]
		w.Producer = &batch.Producer{ID: id, Epoch: 1, Sequence: next}
		// Tidemark, on purpose, lets a partition that was never written to start only at 0.
		if odd := mostly(s, *w.Producer,
			batch.Producer{ID: id, Epoch: 1, Sequence: next + 1}, batch.Producer{ID: id, Epoch: 1, Sequence: max(0, next-1)},
			batch.Producer{ID: id, Epoch: 1, Sequence: -1}, batch.Producer{ID: id, Epoch: 0, Sequence: next},
			batch.Producer{ID: id, Epoch: 2, Sequence: next}, batch.Producer{ID: id + 5, Epoch: 1, Sequence: 42}); next > 0 {
			w.Producer = &odd
		}
	}
	for i := range one(s, 1, 1, 2, 4) {
		r := batch.Record{Timestamp: baseTime + s.rng.Int64N(1000), Key: fmt.Append(nil, "k", i), Value: make([]byte, mostly(s, 20, 0, 4000))}
		if s.rng.IntN(5) == 0 {
			r.Key, r.Timestamp = mostly(s, r.Key, nil), mostly(s, r.Timestamp, farFuture)
		}
		w.Add(r)
	}
	acks, records := mostly[int16](s, -1, 1, 1, 1, 2), []byte(w.Build())
	if _, exists := s.topicIDs[topic]; exists && partition == 0 && acks != 2 { // Of two faults, a broker may name either.
		records = s.damage(records)
	}
	return &kmsg.ProduceRequest{
		Version: s.version(3, 13), Acks: acks, TimeoutMillis: timeoutMillis,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, TopicID: s.topicID(topic), Partitions: []kmsg.ProduceRequestTopicPartition{
			{Partition: partition, Records: records},
		}}},
	}
}

func sequenceKey(topic [16]byte, partition int32, producer int64) string {
	return fmt.Sprint(topic, partition, producer)
}

// damage now and then spoils a batch, or gives it a header that needs correcting.
func (s *script) damage(b []byte) []byte {
	switch mostly(s, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10) {
	case 1:
		b[len(b)-1]++ // No longer matches the checksum.
		return b
	case 2:
		return b[:len(b)-1]
	case 3:
		return slices.Concat(b, b)
	case 4:
		b[7] = 5 // The base offset.
	case 5:
		b[15] = 77 // The leader epoch.
	case 6:
		b[16] = one[byte](s, 1, 3) // The magic.
	case 7:
		b[22] |= 0x20 // The control flag.
	case 8:
		b[26]++ // The last offset delta.
	case 9:
		clear(b[35:43]) // The maximum timestamp.
	case 10:
		b[26]++
		b[60]++ // The count too.
	}
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func (s *script) learnSequence(request *kmsg.ProduceRequest, reply *kmsg.ProduceResponse) {
	t := request.Topics[0]
	if b := batch.Batch(t.Partitions[0].Records); reply.Topics[0].Partitions[0].ErrorCode == 0 {
		key := sequenceKey(t.TopicID, t.Partitions[0].Partition, b.ProducerID())
		if b.Transactional() {
			key += fmt.Sprint("/", b.ProducerEpoch())
		}
		s.sequences[key] = max(s.sequences[key], b.LastSequence()+1)
	}
}

func (s *script) offset() int64      { return mostly(s, s.rng.Int64N(12), 0, 40, 1000, -1, -5) }
func (s *script) leaderEpoch() int32 { return mostly[int32](s, -1, 0, 0, 1) }

func (s *script) fetch() kmsg.Request {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.CurrentLeaderEpoch = s.partition(), s.offset(), s.leaderEpoch()
	// Limits in between would depend on how well each broker compresses.
	p.PartitionMaxBytes = one[int32](s, 1<<20, 1<<20, 10)
	request, topic := kmsg.NewPtrFetchRequest(), s.topic()
	request.Version, request.IsolationLevel, request.SessionEpoch = s.version(4, 18), one[int8](s, 0, 1), -1
	request.ReplicaID, request.MaxBytes = -1, mostly[int32](s, 1<<20, 10)
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: s.topicID(topic), Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return request
}

func (s *script) listOffsets() kmsg.Request {
	p := kmsg.ListOffsetsRequestTopicPartition{
		Partition: s.partition(), CurrentLeaderEpoch: s.leaderEpoch(),
		Timestamp: mostly(s, one(s, -1, -2, -3, baseTime+s.rng.Int64N(1100), baseTime+s.rng.Int64N(1100)), 0, -4, -5, -9),
	}
	return &kmsg.ListOffsetsRequest{
		Version: s.version(1, 10), ReplicaID: -1, IsolationLevel: one[int8](s, 0, 1), TimeoutMillis: timeoutMillis,
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: s.topic(), Partitions: mostly(s, []kmsg.ListOffsetsRequestTopicPartition{p}, []kmsg.ListOffsetsRequestTopicPartition{p, p})}},
	}
}

func (s *script) endOfEpoch() kmsg.Request {
	return &kmsg.OffsetForLeaderEpochRequest{Version: s.version(2, 4), ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: s.topic(), Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
			{Partition: s.partition(), CurrentLeaderEpoch: s.leaderEpoch(), LeaderEpoch: one[int32](s, 0, 0, -1, 3)},
		},
	}}}
}

func (s *script) deleteRecords() kmsg.Request {
	return &kmsg.DeleteRecordsRequest{Version: s.version(0, 2), TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: s.topic(), Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: s.partition(), Offset: s.offset()}},
	}}}
}

func (s *script) describeProducers() kmsg.Request {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.anyTopic(), Partitions: []int32{s.partition()}}}}
}
