package storage

import (
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
)

func FuzzProducerSnapshot(f *testing.F) {
	builder := batch.Builder{Producer: &batch.Producer{ID: 7}}
	builder.Add(batch.Record{})
	var table producer.Table
	var body frame.Body
	table.Apply(builder.Build(), time.Now())
	table.Encode(&body)
	f.Add([]byte(body))
	f.Fuzz(func(t *testing.T, body []byte) {
		table, err := decodeProducers(frame.Body(body).AppendFrame(nil, producersKind))
		if below := table.Below(1); err == nil && below.Len() > table.Len() {
			t.Errorf("%d producers became %d", table.Len(), below.Len())
		}
	})
}
