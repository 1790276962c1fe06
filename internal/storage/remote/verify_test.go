package remote

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

func TestUploadThatTheStoreCutsShortFreesNothing(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(15)
		b.bucket.SetFaults(func(op bucket.Op, key string) bucket.Fault {
			if op == bucket.OpStat {
				_ = bucket.Write(b.t.Context(), b.bucket, key, []byte("short")) // A failure shows below.
			}
			return bucket.Fault{}
		})
		err := b.tryMaintain()
		b.want(strings.Contains(fmt.Sprint(err), "it has 5 bytes") && b.local.Start() == 0, "it gave %v, and the local log starts at %d", err, b.local.Start())
		b.bucket.SetFaults(nil)
		b.maintain()
		b.wantRange(0, 15)
	})
}
