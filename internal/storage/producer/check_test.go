package producer

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

const producerID = 7

// leader plays a partition's leader for one transactional producer.
type leader struct {
	t      *testing.T
	table  Table
	guards Guard
}

func (l *leader) begin(epoch int16) Guard {
	l.t.Helper()
	l.guards++
	guard, err := l.table.BeginVerification(producerID, epoch, 0, Append{Guard: Unverified + l.guards, Limit: 10})
	if err != nil {
		l.t.Fatal(err)
	}
	return guard
}

func (l *leader) mark(epoch int16, txnVersion int8) {
	marker := batch.Marker{ProducerID: producerID, ProducerEpoch: epoch}.Batch(0)
	l.table.ClearGuard(marker, txnVersion)
	l.table.Apply(marker, time.Time{})
}

func (l *leader) expect(epoch int16, guard Guard, want error) {
	l.t.Helper()
	builder := batch.Builder{Producer: &batch.Producer{ID: producerID, Epoch: epoch, Transactional: true}}
	builder.Add(batch.Record{Value: []byte("x")})
	if _, _, err := l.table.Check(builder.Build(), Append{Guard: guard, Limit: 10}); !errors.Is(err, want) {
		l.t.Fatalf("a batch of epoch %d gets %v, want %v", epoch, err, want)
	}
}

func TestAnotherEpochsBatchDoesNotVoidAConfirmation(t *testing.T) {
	for _, other := range []int16{3, 9} {
		l := &leader{t: t}
		guard := l.begin(5)
		l.begin(other)
		l.expect(5, guard, nil)
	}
}

func TestMarkerVoidsTheConfirmationOfWhatItEnds(t *testing.T) {
	l := &leader{t: t}
	late := l.begin(5)
	l.mark(5, 0)
	next := l.begin(5)
	l.expect(5, late, kerr.InvalidTxnState)
	l.expect(5, next, nil)

	// Under version 2 the guard outlives the marker, and the epoch keeps the late batch out.
	l = &leader{t: t}
	late, next = l.begin(5), l.begin(6)
	l.mark(6, 2)
	l.expect(5, late, kerr.InvalidProducerEpoch)
	l.expect(6, next, nil)
}
