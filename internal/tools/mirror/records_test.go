package mirror

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

func TestReceiveKeepsWholeBatchesAndRefusesOldFormats(t *testing.T) {
	whole, old := []byte(batch.Placeholder(0, 0, 0)), (&kmsg.MessageV1{Offset: 1, MessageSize: 23, Magic: 1, Value: []byte("x")}).AppendTo(nil)
	for name, test := range map[string]struct {
		reply, kept []byte
		refused     bool
	}{
		"a batch and a half":        {reply: slices.Concat(whole, whole[:30]), kept: whole},
		"a batch before an old one": {reply: slices.Concat(whole, old), kept: whole},
		"an old message":            {reply: old, refused: true},
	} {
		p := &partition{topic: &topic{name: "orders"}}
		err := p.receive(&kmsg.FetchResponseTopicPartition{RecordBatches: test.reply}, time.Now())
		if !slices.Equal(p.batches, test.kept) || (firstFatal(err) != nil) != test.refused {
			t.Errorf("%s: kept %d bytes, with the error %v", name, len(p.batches), err)
		}
	}
}
