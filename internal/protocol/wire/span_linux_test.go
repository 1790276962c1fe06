package wire_test

import (
	"os"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// unsendable can be read, but has a descriptor for which sendfile fails with EINVAL.
type unsendable struct {
	vfs.File
	directory *os.File
}

func (u unsendable) Fd() (uintptr, bool) { return u.directory.Fd(), true }

func TestAFileThatSendfileRefusesIsCopied(t *testing.T) {
	file, content := randomFile(t, vfs.OS(), 1<<20)
	directory, err := os.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer directory.Close()
	var held leases
	for _, cached := range []bool{false, true} {
		p := overTCP(t, wire.Options{Handler: func(r *wire.Request) {
			resp := wire.NewResponse()
			resp.Cached = cached
			for _, f := range []vfs.File{file, unsendable{file, directory}, file} {
				resp.Span(held.span(f, 7, 40_000))
				resp.Buf = append(resp.Buf, '|')
			}
			r.Send(resp)
		}}).connect()
		part := content[7:40_007] + "|"
		for id := range int32(2) {
			p.send(frame(pipelinedKey, id, ""))
			p.expect(id, part+part+part)
		}
	}
	held.Wait()
}
