package wire_test

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// leases counts spans that have not been released.
type leases struct{ sync.WaitGroup }

func (l *leases) Release() { l.Done() }

func (l *leases) span(f vfs.File, offset, length int) vfs.Span {
	l.Add(1)
	return vfs.Span{File: f, Offset: int64(offset), Length: int64(length), Owner: l}
}

func randomFile(t testing.TB, fs vfs.FS, size int) (vfs.File, string) {
	content, dir := make([]byte, size), t.TempDir()
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	if err := fs.MkdirAll(dir); err != nil {
		t.Fatal(err)
	}
	f, err := fs.OpenFile(filepath.Join(dir, "log"), os.O_RDWR|os.O_CREATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	if _, err := f.WriteAt(content, 0); err != nil {
		t.Fatal(err)
	}
	return f, string(content)
}

// fileInMemory implements vfs.InMemory.
type fileInMemory struct {
	vfs.File
	content []byte
}

func (f fileInMemory) Bytes() []byte { return f.content }

func eachKindOfFile(t *testing.T, test func(t *testing.T, file vfs.File, content string, held *leases)) {
	for name, fs := range map[string]vfs.FS{"sendfile": vfs.OS(), "copy": vfs.NewMem().Mount(), "direct": vfs.NewMem().Mount()} {
		t.Run(name, func(t *testing.T) {
			file, content := randomFile(t, fs, 8<<20)
			if name == "direct" {
				file = fileInMemory{file, []byte(content)}
			}
			var held leases
			test(t, file, content, &held)
			held.Wait()
		})
	}
}

func TestSpansOfOneFileToManyReaders(t *testing.T) {
	eachKindOfFile(t, func(t *testing.T, file vfs.File, content string, held *leases) {
		ranges := [][2]int{{5, 100}, {1 << 20, 6 << 20}, {0, 0}, {77, 40_000}, {3, 50_000}}
		f := overTCP(t, wire.Options{Handler: func(r *wire.Request) {
			resp := wire.NewResponse()
			for _, at := range ranges {
				resp.Span(held.span(file, at[0], at[1]))
				resp.Buf = append(resp.Buf, '|')
			}
			r.Send(resp)
		}})
		var want string
		for _, at := range ranges {
			want += content[at[0]:at[0]+at[1]] + "|"
		}
		peers := []peer{f.connect(), f.connect(), f.connect()}
		for _, p := range peers {
			p.send(frame(pipelinedKey, 1, ""), frame(pipelinedKey, 2, ""))
		}
		for _, p := range peers {
			p.expect(1, want)
			p.expect(2, want)
		}
	})
}

func TestTruncatedFileClosesTheConnection(t *testing.T) {
	eachKindOfFile(t, func(t *testing.T, file vfs.File, content string, held *leases) {
		for _, length := range []int{100, 1 << 20} {
			p := overTCP(t, wire.Options{Handler: func(r *wire.Request) {
				resp := wire.NewResponse()
				resp.Span(held.span(file, len(content)-length/2, length))
				r.Send(resp)
			}}).connect()
			p.send(frame(barrierKey, 1, ""))
			if got, _ := io.ReadAll(p); len(got) >= length {
				t.Errorf("%d bytes came, where the file has only %d", len(got), length/2)
			}
		}
	})
}

func TestUnsentSpansAreReleased(t *testing.T) {
	eachKindOfFile(t, func(t *testing.T, file vfs.File, content string, held *leases) {
		waiting := newParked()
		f := overTCP(t, wire.Options{Handler: waiting.handle})
		f.connect().send(frame(pipelinedKey, 1, ""), frame(pipelinedKey, 2, ""), frame(pipelinedKey, 3, ""), frame(pipelinedKey, 4, ""))
		answer := func(r *wire.Request) {
			resp := wire.NewResponse()
			resp.Span(held.span(file, 0, len(content)))
			r.Send(resp)
		}
		unread, _, queued, late := <-waiting, <-waiting, <-waiting, <-waiting
		answer(unread)
		answer(queued)
		f.server.Close()
		answer(late)
	})
}

func TestCachedSpansNeverWaitForThePeer(t *testing.T) {
	eachKindOfFile(t, func(t *testing.T, file vfs.File, content string, held *leases) {
		waiting := newParked()
		p := overTCP(t, wire.Options{Handler: waiting.handle}).connect()
		// The socket takes all of the first reply at once, and only a part of the second.
		for i, length := range []int{40_000, len(content) - 1} {
			p.send(frame(pipelinedKey, int32(i), ""))
			resp := wire.NewResponse()
			resp.Cached = true
			resp.Span(held.span(file, 0, 33_000))
			resp.Buf = append(resp.Buf, '|')
			resp.Span(held.span(file, 1, length))
			resp.Buf = append(resp.Buf, '|')
			(<-waiting).Send(resp)
			p.expect(int32(i), content[:33_000]+"|"+content[1:1+length]+"|")
		}
	})
}
