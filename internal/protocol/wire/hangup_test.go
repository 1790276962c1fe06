package wire_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// A producer with acks=0 hangs up without reading the replies to its other requests.
func TestWritesOutliveAReplyThatCannotBeSent(t *testing.T) {
	run := func(t *testing.T, listen func(wire.Options) *fixture) {
		served, gone, closed := "", make(chan struct{}), make(chan struct{})
		p := listen(wire.Options{Handler: func(r *wire.Request) {
			switch {
			case r.Key == pipelinedKey:
				served += string(r.Body)
				r.NoReply()
				return
			case string(r.Body) == "first":
				r.Conn.OnClose(func() { close(closed) })
				<-gone
			}
			r.ReplyBytes([]byte(strings.Repeat("x", 8<<20))) // more than a socket takes without hearing from its peer
		}}).connect()
		p.send(frame(barrierKey, 1, "first"), frame(pipelinedKey, 2, "a"), frame(barrierKey, 3, ""), frame(pipelinedKey, 4, "b"))
		p.Close()
		close(gone)
		if <-closed; served != "ab" {
			t.Errorf("served %q", served)
		}
	}
	t.Run("TCP", func(t *testing.T) { run(t, func(o wire.Options) *fixture { return overTCP(t, o) }) })
	synctest.Test(t, func(t *testing.T) {
		run(t, func(o wire.Options) *fixture { return inMemory(t, o, wire.ListenerOptions{}) })
	})
}
