package txn

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

// Each record of __transaction_state holds the whole state of one id:
//
//	key    kmsg.TxnMetadataKey, version 0
//	value  kmsg.TxnMetadataValue, version 1
//
// One tagged field is Tidemark's own, and Kafka's readers skip it: the int16
// last epoch. With it a new coordinator tells a retry from a zombie.
const (
	keyVersion   = 0
	valueVersion = 1
	lastEpochTag = 10_000
)

func encodeKey(id string) []byte {
	return (&kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}).AppendTo(nil)
}

func (e *entry) encode() []byte {
	v := kmsg.TxnMetadataValue{
		Version: valueVersion, ProducerID: e.producer.ID, ProducerEpoch: e.producer.Epoch,
		PreviousProducerID: e.previousID, NextProducerID: e.nextID, NextProducerEpoch: none,
		TimeoutMillis: int32(e.timeout.Milliseconds()), State: e.state, ClientTransactionVersion: e.version,
		StartTimestamp: e.started, LastUpdateTimestamp: e.updated,
	}
	for topic, indexes := range byTopic(e.partitions) {
		v.Topics = append(v.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: indexes})
	}
	if e.lastEpoch != none {
		v.UnknownTags.Set(lastEpochTag, kbin.AppendInt16(nil, e.lastEpoch))
	}
	return v.AppendTo(make([]byte, 0, 128))
}

// Apply implements coordinator.Machine.
func (m *machine) Apply(_ int64, r coordinator.Record) error {
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(r.Key); err != nil {
		return err
	}
	if r.Value == nil {
		delete(m.entries, key.TransactionalID)
		return nil
	}
	var v kmsg.TxnMetadataValue
	if err := v.ReadFrom(r.Value); err != nil {
		return err
	}
	if key.Version != keyVersion || v.Version > valueVersion || v.State < stateEmpty || v.State > stateCompleteAbort {
		return fmt.Errorf("record version %d.%d with state %d is unknown to this release; run the release that wrote it",
			key.Version, v.Version, v.State)
	}
	e := &entry{
		id: key.TransactionalID, producer: Producer{v.ProducerID, v.ProducerEpoch},
		previousID: v.PreviousProducerID, nextID: v.NextProducerID, lastEpoch: none,
		timeout: time.Duration(v.TimeoutMillis) * time.Millisecond, state: v.State, version: v.ClientTransactionVersion,
		started: v.StartTimestamp, updated: v.LastUpdateTimestamp,
	}
	for _, t := range v.Topics {
		e.partitions = AppendPartitions(e.partitions, t.Topic, t.Partitions)
	}
	v.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == lastEpochTag {
			e.lastEpoch = (&kbin.Reader{Src: field}).Int16()
		}
	})
	m.entries[e.id] = e
	return nil
}
