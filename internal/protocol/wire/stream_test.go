package wire_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

func TestAStreamThatIsBlockedHoldsUpNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		streams, handled := make(chan *wire.Stream, 1), 0
		p := inMemory(t, wire.Options{Handler: func(r *wire.Request) {
			if stream, err := r.Stream(); err == nil {
				streams <- stream
			}
			if handled++; len(r.Body) > 0 {
				echo(r)
			} else {
				r.NoReply()
			}
		}}, wire.ListenerOptions{}).connect()
		p.send(frame(pipelinedKey, 1, ""))

		stream, large := <-streams, strings.Repeat("x", 2<<20)
		go func() {
			for _, body := range []string{"small", large, "last"} {
				resp := wire.NewResponse()
				if resp.Buf = append(resp.Buf, body...); !stream.TrySend(resp) {
					stream.Finish(resp)
				}
			}
		}()
		synctest.Wait()
		for range 1000 {
			p.send(frame(pipelinedKey, 2, ""))
		}
		if synctest.Wait(); handled != 1001 {
			t.Errorf("%d requests were handled", handled)
		}
		p.expect(0, "small")
		p.expect(0, large)
		p.expect(0, "last")

		p.send(frame(pipelinedKey, 3, "answer this"))
		if !p.closedWithin(time.Second) {
			t.Error("a reply was allowed beside the stream")
		}
	})
}
