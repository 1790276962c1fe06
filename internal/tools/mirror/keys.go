package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// compareKeys finds the compacted partitions whose copies hold keys that the source
// has deleted. A tombstone or an abort marker that the source drops while the mirror
// is paused leaves only a gap like any other, so nothing but reading both logs can tell.
func (r *run) compareKeys(ctx context.Context) error {
	if err := errors.Join(r.discover(ctx), r.locate(ctx)); err != nil {
		return err
	}
	for _, p := range r.partitions() {
		if policy, _ := setting(p.topic.settings, "cleanup.policy"); p.compared || !strings.Contains(policy.MaybeValue(), "compact") {
			continue
		}
		count, err := r.countRevived(ctx, p)
		if err != nil {
			return wrap("compare the keys of "+p.String(), err, "")
		}
		if p.compared = true; count > 0 {
			p.revived = r.differ("The copy of %s holds keys that the source has deleted, %d in all: their tombstones were gone "+
				"before they were copied. Delete the topic on the target, and mirror it again.", p, count)
		}
	}
	return nil
}

// keyDigest stands for a key, so that memory does not depend on the keys' length.
type keyDigest [16]byte

func digestOf(key []byte) keyDigest {
	sum := sha256.Sum256(key)
	return keyDigest(sum[:len(keyDigest{})])
}

// countRevived counts the keys that have a value in the copy, of which the source
// has neither that record nor a later one.
func (r *run) countRevived(ctx context.Context, p *partition) (int, error) {
	latest := map[keyDigest]int64{}
	_, err := scan(ctx, r.To, p.topic.target, p.index, p.at.Start, func(record *kgo.Record) bool {
		if key := digestOf(record.Key); record.Value == nil {
			delete(latest, key)
		} else if record.Key != nil {
			latest[key] = record.Offset
		}
		return true
	})
	if err != nil || len(latest) == 0 {
		return 0, err
	}
	if err := r.listStart(ctx, p); err != nil {
		return 0, err
	}
	start, err := scan(ctx, r.From, p.topic.source, p.index, p.start, func(record *kgo.Record) bool {
		if key := digestOf(record.Key); record.Offset >= latest[key] {
			delete(latest, key)
		}
		return len(latest) > 0
	})
	// What retention has deleted is not revived: the copy's start follows the source's.
	maps.DeleteFunc(latest, func(_ keyDigest, offset int64) bool { return offset < start })
	return len(latest), err
}

// listStart brings the start of one partition on the source up to date.
func (r *run) listStart(ctx context.Context, p *partition) error {
	part := kmsg.NewListOffsetsRequestTopicPartition()
	part.Partition, part.Timestamp = p.index, ops.AtStart
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.topic.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{part}}}
	resp, err := req.RequestWith(ctx, r.From.Kafka)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, answer := range t.Partitions {
			if err = kerr.ErrorForCode(answer.ErrorCode); err == nil {
				p.start = answer.Offset
			}
		}
	}
	return err
}

// scan shows visit a partition's committed records from an offset on, until there are
// no more or visit returns false. It returns where the log then starts.
func scan(ctx context.Context, cl *ops.Client, t kadm.TopicDetail, index int32, from int64, visit func(*kgo.Record) bool) (start int64, err error) {
	for decompressor := kgo.DefaultDecompressor(); ; {
		part, err := fetchPartition(ctx, cl, t, index, from, readCommitted, partitionBytes)
		if err != nil {
			return 0, err
		}
		got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
			Offset: from, IsolationLevel: kgo.ReadCommitted(), Topic: t.Topic, Partition: index,
		}, part, decompressor, nil)
		for _, record := range got.Records {
			if !visit(record) {
				return part.LogStartOffset, nil
			}
		}
		if got.Err != nil || next >= part.LastStableOffset {
			return part.LogStartOffset, got.Err
		} else if next <= from {
			return 0, fmt.Errorf("no record comes from offset %d on, though the log ends at %d", from, part.LastStableOffset)
		}
		from = next
	}
}

// Isolation levels of a fetch.
const readUncommitted, readCommitted = 0, 1

func fetchPartition(ctx context.Context, cl *ops.Client, t kadm.TopicDetail, index int32, from int64, isolation int8, maxBytes int32) (*kmsg.FetchResponseTopicPartition, error) {
	leader := t.Partitions[index].Leader
	if leader == noBroker {
		return nil, kerr.LeaderNotAvailable
	}
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = index, from, maxBytes
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes, req.IsolationLevel = maxBytes, isolation
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.Topic, TopicID: t.ID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	resp, err := req.RequestWith(ctx, cl.Kafka.Broker(int(leader)))
	switch {
	case err != nil:
		return nil, err
	case len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1:
		return nil, errors.Join(kerr.ErrorForCode(resp.ErrorCode), errors.New("the fetch was not answered"))
	}
	answer := &resp.Topics[0].Partitions[0]
	if answer.ErrorCode == kerr.OffsetOutOfRange.Code {
		return nil, fmt.Errorf("offset %d was deleted meanwhile", from) // The next try starts further on.
	}
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}
