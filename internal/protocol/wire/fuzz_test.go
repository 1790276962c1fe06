package wire_test

import (
	"bytes"
	"encoding/binary"
	"testing"
	"testing/synctest"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// FuzzFrames sends any bytes, cut anywhere. What reaches the handler must be the
// tails of the leading frames, in order.
func FuzzFrames(f *testing.F) {
	f.Add(append(frame(pipelinedKey, 1, "a"), frame(barrierKey, 2, "bc")...), uint16(3))
	f.Add(sized([]byte{0, 3, 0, 12, 0, 0, 0, 1, 0, 1, 'x', 1, 5, 2, 9, 9, 'b'}), uint16(1))
	f.Add(sized([]byte{0, 18, 3, 231, 0, 0, 0, 7}), uint16(100))
	f.Add(append(claim(90<<20), make([]byte, 3000)...), uint16(1500))
	f.Fuzz(func(t *testing.T, stream []byte, piece uint16) {
		synctest.Test(t, func(t *testing.T) {
			rest := stream
			p := inMemory(t, wire.Options{Handler: func(r *wire.Request) {
				size := int(binary.BigEndian.Uint32(rest))
				if r.Size() != size || !bytes.HasSuffix(rest[4:4+size], r.Body) {
					t.Errorf("body %x is not the tail of frame %x", r.Body, rest[4:4+size])
				}
				rest = rest[4+size:]
				r.NoReply()
			}}, wire.ListenerOptions{}).connect()
			for unsent := stream; len(unsent) > 0; {
				n, err := p.Write(unsent[:min(len(unsent), int(piece)+1)])
				if unsent = unsent[n:]; err != nil {
					break
				}
				synctest.Wait()
			}
		})
	})
}
