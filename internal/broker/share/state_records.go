package share

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
)

// Each record of __share_group_state holds the whole state of one group on one partition,
// so compaction prunes the topic. The format is not Kafka's, which logs updates.
//
//	key:   kind int16 = 1000 | group, compact string | topic id | partition int32
//	value: version int16 = 0 | token int64 | sequence int64 | leader epoch int32 |
//	       written epoch int32 | start offset int64 | redeliveries int64 |
//	       dead letters int64 | runs, compact bytes (see inflight.Snapshot)
//
// A null value deletes the state. Other kinds, and bytes after the runs, are ignored.
const stateKind = 1000

// fence names one version of a partition's state. The zero value stands for no state.
type fence struct {
	// Token is random. It changes whenever a leader claims the state or an operator resets it.
	Token int64
	// Sequence orders the writes under one token.
	Sequence int64
}

// stored is the state of one group on one partition.
type stored struct {
	fence
	// LeaderEpoch is that of the last leader to claim the state, and WrittenEpoch that of
	// the last one to write it. Both begin at -1.
	LeaderEpoch, WrittenEpoch int32
	inflight.Snapshot
}

func stateRecord(group string, key Key, s *stored) coordinator.Record {
	k := kbin.AppendCompactString(kbin.AppendInt16(make([]byte, 0, 32+len(group)), stateKind), group)
	r := coordinator.Record{Key: kbin.AppendInt32(kbin.AppendUuid(k, key.Topic), key.Partition)}
	if s == nil {
		return r
	}
	v := kbin.AppendInt16(make([]byte, 0, 56+len(s.Runs)), 0)
	v = kbin.AppendInt64(kbin.AppendInt64(v, s.Token), s.Sequence)
	v = kbin.AppendInt32(kbin.AppendInt32(v, s.LeaderEpoch), s.WrittenEpoch)
	v = kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt64(v, s.Start), s.Redeliveries), s.DeadLetters)
	r.Value = kbin.AppendCompactBytes(v, s.Runs)
	return r
}

// Apply implements coordinator.Machine.
func (m *stateMachine) Apply(_ int64, r coordinator.Record) error {
	k := kbin.Reader{Src: r.Key}
	if k.Int16() != stateKind {
		return nil
	}
	group, key := k.CompactString(), Key{Topic: k.Uuid(), Partition: k.Int32()}
	if err := k.Complete(); err != nil {
		return fmt.Errorf("the key of a share partition's state: %w", err)
	}
	if r.Value == nil {
		m.put(group, key, nil)
		return nil
	}
	v := kbin.Reader{Src: r.Value}
	if version := v.Int16(); version != 0 {
		return fmt.Errorf("the state of share group %q has version %d, which is from a newer release", group, version)
	}
	s := &stored{fence: fence{v.Int64(), v.Int64()}, LeaderEpoch: v.Int32(), WrittenEpoch: v.Int32()}
	s.Start, s.Redeliveries, s.DeadLetters, s.Runs = v.Int64(), v.Int64(), v.Int64(), bytes.Clone(v.CompactBytes())
	if err := v.Complete(); err != nil {
		return fmt.Errorf("the state of share group %q: %w", group, err)
	}
	m.put(group, key, s)
	return nil
}
