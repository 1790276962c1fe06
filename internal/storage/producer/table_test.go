package producer

import (
	"slices"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// numbered returns a batch of one record, whose offset is its sequence number.
func numbered(sequence int32) batch.Batch {
	builder := batch.Builder{Producer: &batch.Producer{ID: producerID, Sequence: sequence}}
	builder.Add(batch.Record{Value: []byte("x")})
	b := builder.Build()
	b.SetBaseOffset(int64(sequence))
	return b
}

func expectRetries(t *testing.T, table *Table, want ...int32) {
	t.Helper()
	var got []int32
	for sequence := range int32(10) {
		if _, retry, _ := table.Check(numbered(sequence), Append{Sequenced: true, Limit: 10}); retry {
			got = append(got, sequence)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the table takes sequences %v for retries, want %v", got, want)
	}
}

func TestATableAndItsPastEachKeepTheirLastFiveBatches(t *testing.T) {
	var table Table
	for sequence := range int32(4) {
		table.Apply(numbered(sequence), time.Time{})
	}
	past := table.Below(2)
	for sequence := int32(4); sequence < 8; sequence++ {
		table.Apply(numbered(sequence), time.Time{})
	}
	expectRetries(t, &past, 0, 1)
	past.Apply(numbered(2), time.Time{})
	expectRetries(t, &past, 0, 1, 2)
	expectRetries(t, &table, 3, 4, 5, 6, 7)
}
