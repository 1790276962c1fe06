package wire_test

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// BenchmarkPipelined is a producer with five requests in flight, answered by
// another goroutine, as the high watermark does.
func BenchmarkPipelined(b *testing.B) {
	for _, size := range []int{100, 16 << 10, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			const depth = 5
			waiting := newParked()
			defer close(waiting)
			go func() {
				for r := range waiting {
					r.ReplyBytes(nil)
				}
			}()
			p := overTCP(b, wire.Options{Handler: waiting.handle}).connect()
			request, replies := frame(pipelinedKey, 1, strings.Repeat("x", size)), bufio.NewReader(p)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for i := range b.N + depth {
				if i >= depth {
					_, _ = replies.Discard(8)
				}
				if i < b.N {
					_, _ = p.Write(request)
				}
			}
		})
	}
}

// BenchmarkSpan is a consumer that reads one file range at a time.
func BenchmarkSpan(b *testing.B) {
	file, _ := randomFile(b, vfs.OS(), 1<<20)
	for _, size := range []int64{0, 16 << 10, 64 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			p := overTCP(b, wire.Options{Handler: func(r *wire.Request) {
				resp := wire.NewResponse()
				resp.Span(vfs.Span{File: file, Length: size})
				r.Send(resp)
			}}).connect()
			request, reply := frame(barrierKey, 1, ""), make([]byte, 8+size)
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = p.Write(request)
				if _, err := io.ReadFull(p, reply); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
