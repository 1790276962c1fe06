package remote

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// stored holds a partition's objects by key, as the first release with this format wrote them.
const stored = "testdata/format-1.json"

var regenerate = flag.Bool("regenerate", false, "write "+stored+" anew; never do so once the format is released")

func TestReadsAStoredBucket(t *testing.T) {
	objects := map[string][]byte{}
	if *regenerate {
		run(t, func(b *broker) {
			b.fill(20)
			b.lead(3)
			b.fill(20)
			b.maintain()
			b.maintain()
			for _, key := range b.objects("") {
				data, err := bucket.Read(b.t.Context(), b.bucket, key)
				b.ok(err)
				objects[key] = data
			}
			data, err := json.MarshalIndent(objects, "", " ")
			b.ok(err)
			b.ok(os.WriteFile(stored, append(data, '\n'), 0o644))
		}, "internal.segment.bytes", "100")
	}
	run(t, func(b *broker) {
		data, err := os.ReadFile(stored)
		b.ok(err)
		b.ok(json.Unmarshal(data, &objects))
		for key, data := range objects {
			b.ok(bucket.Write(b.t.Context(), b.bucket, key, data))
		}
		b.ok(b.local.Reset(40))
		b.lead(4)
		b.maintain()
		b.wantRange(0, 40)
		b.want(len(b.objects(pageSuffix)) == 1 && b.Manifest().Epochs.At(20) == 3, "the manifest is %+v", b.Manifest())
	})
}
