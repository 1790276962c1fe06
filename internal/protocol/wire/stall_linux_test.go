package wire_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// A test cannot make a real disk hang, but it can make sendfile hang: on a blocking socket, the
// call stays in the kernel until the peer reads. The node cannot tell the one from the other.
func TestASendfileThatHangsIsASlowReadOfItsLog(t *testing.T) {
	s := stallReply(t, blockingTCP{wire.TCP()})
	s.awaitSlowReads(2, s.log)
	s.finish()
}

func TestAPeerThatDoesNotReadIsNoSlowRead(t *testing.T) {
	s := stallReply(t, wire.TCP())
	s.awaitSlowReads(0)
	s.finish()
}

// stalledReply is a real log on its way to a peer that has stopped reading.
type stalledReply struct {
	peer
	store  *storage.Store
	log    storage.Name
	unread []byte
}

// stallReply returns once sendfile has begun on far more than the sockets can hold.
func stallReply(t *testing.T, listenOn wire.Network) *stalledReply {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := storage.Open(storage.Options{FS: vfs.OS(), Dirs: []string{t.TempDir()}})
	check(err)
	t.Cleanup(store.Abandon)
	log, err := store.Create(storage.Name{Topic: "orders"}, config.DefaultTopic())
	check(err)
	var builder batch.Builder
	builder.Add(batch.Record{Value: make([]byte, 4<<20)})
	records := builder.Build()
	_, err = log.AppendLeader(records, storage.Write{})
	check(err)

	waiting := newParked()
	opts := wire.Options{Handler: waiting.handle, Limits: wire.Limits{SendBuffer: 128 << 10}}
	p := start(t, listenOn, wire.TCP(), opts, wire.ListenerOptions{}).connect()
	check(p.Conn.(*net.TCPConn).SetReadBuffer(128 << 10))
	p.send(frame(pipelinedKey, 1, ""))
	slice, err := log.Read(0, log.End(), len(records), true)
	check(err)
	resp := wire.NewResponse()
	resp.Span(slice.Span)
	(<-waiting).Send(resp)

	const header = 8
	_, err = io.ReadFull(p, make([]byte, header+1))
	check(err)
	return &stalledReply{p, store, log.Name(), records[1:]}
}

// awaitSlowReads waits until just these logs have had a read under way for so many looks.
func (s *stalledReply) awaitSlowReads(looks int64, want ...storage.Name) {
	s.Helper()
	for begin := time.Now(); ; time.Sleep(time.Millisecond) {
		got := s.store.SlowReads(looks)
		if slices.Equal(got, want) {
			return
		}
		if time.Since(begin) > time.Minute {
			s.Fatalf("the logs with slow reads are %v, want %v", got, want)
		}
	}
}

// finish reads the rest of the reply, after which no read may be left under way.
func (s *stalledReply) finish() {
	s.Helper()
	got := make([]byte, len(s.unread))
	if _, err := io.ReadFull(s, got); err != nil || !bytes.Equal(got, s.unread) {
		s.Fatalf("the rest of the reply is not what the log holds: %v", err)
	}
	s.awaitSlowReads(0)
}

// blockingTCP accepts sockets whose system calls wait. Only the peer's close interrupts them.
type blockingTCP struct{ wire.Network }

type blockingListener struct{ net.Listener }

func (n blockingTCP) Listen(addr string) (net.Listener, error) {
	l, err := n.Network.Listen(addr)
	return blockingListener{l}, err
}

func (l blockingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, err
	}
	var setErr error
	err = raw.Control(func(fd uintptr) { setErr = syscall.SetNonblock(int(fd), false) })
	return conn, errors.Join(err, setErr)
}
