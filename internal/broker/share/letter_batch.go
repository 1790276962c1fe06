package share

import (
	"errors"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// letterBatchBytes is the size at which a batch of letters ends, and how much of the source is read for one.
const letterBatchBytes = 256 << 10

// letterBatch builds the letters of the first records that are owed one, in order and leaving none out.
type letterBatch struct {
	topic, group string
	partition    int32
	now          int64

	owed    []inflight.Failed
	next    int64 // the first offset that is owed and has no letter yet, or the end of the last
	builder batch.Builder
}

func (l *letterBatch) done() bool { return len(l.owed) == 0 || l.builder.Size() >= letterBatchBytes }

// add adds the letter of the next offset, with the key, value and headers of source.
func (l *letterBatch) add(source batch.Record) {
	letter, failure := batch.Record{Timestamp: l.now, Key: source.Key, Value: source.Value}, l.owed[0]
	for key, value := range source.Headers.All() {
		letter.Headers.Add(string(key), value)
	}
	message := "Offset delivery count exceeded the threshold."
	if failure.Rejected {
		message = "Offset rejected by client."
	}
	for _, h := range [][2]string{
		{"topic", l.topic}, {"partition", strconv.Itoa(int(l.partition))}, {"offset", strconv.FormatInt(l.next, 10)},
		{"group", l.group}, {"delivery.count", strconv.Itoa(int(failure.Deliveries))}, {"message", message},
	} {
		letter.Headers.Add("__dlq.errors."+h[0], []byte(h[1]))
	}
	l.builder.Add(letter)
	if l.next++; l.next == failure.End {
		if l.owed = l.owed[1:]; len(l.owed) > 0 {
			l.next = l.owed[0].First
		}
	}
}

// addBare adds letters without copies, for offsets below end.
func (l *letterBatch) addBare(end int64) {
	for !l.done() && l.next < end {
		l.add(batch.Record{})
	}
}

// addCopies adds at least one letter. Those of records that retention or compaction has taken are bare.
func (l *letterBatch) addCopies(p *partition) error {
	fetched, err := p.log.Read(replica.Read{
		Offset: l.next, MaxBytes: letterBatchBytes, AtLeastOne: true, NoWait: true,
		CurrentLeaderEpoch: p.epoch, LastFetchedEpoch: replica.AnyEpoch,
	})
	if errors.Is(err, kerr.OffsetOutOfRange) && l.next < fetched.LogStart {
		l.addBare(fetched.LogStart)
		return nil
	} else if err != nil {
		return err
	}
	data, err := fetched.Span.AppendTo(nil)
	fetched.Span.Release()
	if err == nil && len(data) == 0 {
		return kerr.OffsetNotAvailable // It is on its way from the bucket, or a new leader's high watermark has yet to reach it.
	}
	for err == nil && len(data) > 0 && !l.done() {
		var b batch.Batch
		if b, data, err = batch.Next(data); err == nil && b.NextOffset() > l.next {
			err = l.copyFrom(b)
		}
	}
	return err
}

func (l *letterBatch) copyFrom(b batch.Batch) error {
	if err := b.CheckCRC(); err != nil {
		return err
	}
	if b.Codec() != batch.Uncompressed {
		l.builder.Codec = b.Codec() // or a letter could be far larger than any batch that consumers expect
	}
	for r, err := range b.Records() {
		if err != nil {
			return err
		}
		if l.addBare(r.Offset); l.done() {
			return nil
		}
		if r.Offset == l.next {
			l.add(r)
		}
	}
	l.addBare(b.NextOffset())
	return nil
}
