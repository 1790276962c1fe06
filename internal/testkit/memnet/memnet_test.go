package memnet_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
)

// pair is a connection from host a to host b.
type pair struct {
	*memnet.Net
	hostA, hostB *memnet.Host
	a, b         net.Conn
}

func connected(t *testing.T, test func(t *testing.T, p pair)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		n := memnet.New()
		p := pair{Net: n, hostA: n.Host("a"), hostB: n.Host("b")}
		defer p.hostA.Kill()
		defer p.hostB.Kill()
		l, err := p.hostB.Listen(":1")
		if err != nil {
			t.Fatal(err)
		}
		if p.a, err = p.hostA.Dial(t.Context(), "b:1"); err != nil {
			t.Fatal(err)
		}
		if p.b, err = l.Accept(); err != nil {
			t.Fatal(err)
		}
		test(t, p)
	})
}

// drain reads for a minute, and returns what came and what ended the reading.
func drain(c net.Conn) (string, error) {
	_ = c.SetReadDeadline(time.Now().Add(time.Minute))
	got, err := io.ReadAll(c)
	return string(got), err
}

func expect(t *testing.T, c net.Conn, want string, wantErr error) {
	t.Helper()
	if got, err := drain(c); got != want || !errors.Is(err, wantErr) {
		t.Fatalf("read %d bytes %.20q and %v, want %d bytes %.20q and %v", len(got), got, err, len(want), want, wantErr)
	}
}

func write(t *testing.T, c net.Conn, text string) {
	t.Helper()
	if _, err := c.Write([]byte(text)); err != nil {
		t.Error(err)
	}
}

func (p pair) dial(t *testing.T, from *memnet.Host, addr string) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := from.Dial(ctx, addr)
	return err
}

func TestBytesArriveInOrderThroughFaults(t *testing.T) {
	connected(t, func(t *testing.T, p pair) {
		sent := make([]byte, 3<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		go func() {
			random := rand.New(rand.NewPCG(1, 1))
			for rest := sent; len(rest) > 0; {
				p.SetDelay("a", "b", time.Duration(random.IntN(50))*time.Millisecond)
				if random.IntN(4) == 0 {
					p.Block("b", "a")
					time.AfterFunc(time.Millisecond, p.Heal)
				}
				n := min(len(rest), 1+random.IntN(100_000))
				write(t, p.a, string(rest[:n]))
				rest = rest[n:]
			}
			p.a.Close()
		}()
		expect(t, p.b, string(sent), nil)
	})
}

func TestDelay(t *testing.T) {
	connected(t, func(t *testing.T, p pair) {
		p.SetDelay("a", "b", time.Second)
		start := time.Now()
		write(t, p.a, "x")
		if _, err := p.b.Read(make([]byte, 1)); err != nil || time.Since(start) != time.Second {
			t.Errorf("read after %v: %v", time.Since(start), err)
		}
	})
}

func TestWriterStallsWhenNobodyReads(t *testing.T) {
	connected(t, func(t *testing.T, p pair) {
		_ = p.a.SetWriteDeadline(time.Now().Add(time.Second))
		if n, err := p.a.Write(make([]byte, 4<<20)); n == 0 || n > 1<<20 || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("wrote %d bytes: %v", n, err)
		}
	})
}

func TestBlockStallsUntilHealed(t *testing.T) {
	connected(t, func(t *testing.T, p pair) {
		write(t, p.a, "before")
		p.Block("a", "b")
		write(t, p.a, "during")
		expect(t, p.b, "before", os.ErrDeadlineExceeded)

		long := string(bytes.Repeat([]byte{'x'}, 100<<10))
		write(t, p.b, long)
		first, _ := drain(p.a)
		if first == "" || first == long {
			t.Errorf("%d bytes came without acknowledgements; want some, not all", len(first))
		}
		if err := p.dial(t, p.hostA, "b:1"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("dial across the block: %v", err)
		}
		if err := p.dial(t, p.Host("c"), "b:1"); err != nil {
			t.Errorf("dial from a third host: %v", err)
		}
		p.Unblock("a", "b")
		expect(t, p.b, "during", os.ErrDeadlineExceeded)
		expect(t, p.a, long[len(first):], os.ErrDeadlineExceeded)
	})
}

func TestKill(t *testing.T) {
	connected(t, func(t *testing.T, p pair) {
		write(t, p.b, "last words")
		p.hostB.Kill()
		expect(t, p.a, "last words", nil)
		expect(t, p.b, "", net.ErrClosed)
		if _, err := p.a.Write([]byte("x")); !errors.Is(err, syscall.EPIPE) {
			t.Errorf("write to the dead: %v", err)
		}
		if err := p.dial(t, p.hostA, "b:1"); !wire.IsRefused(err) {
			t.Errorf("dial to the dead: %v", err)
		}
		if _, err := p.hostB.Listen(":1"); err == nil {
			t.Error("a dead process listened")
		}
		if _, err := p.Host("b").Listen("b:1"); err != nil {
			t.Errorf("the next life cannot listen: %v", err)
		}
		if _, err := p.Host("b").Listen("b:1"); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("second listener: %v", err)
		}
	})
}

func TestDeathBehindAPartitionIsSilent(t *testing.T) {
	connected(t, func(t *testing.T, p pair) {
		p.Isolate("b")
		p.hostB.Kill()
		expect(t, p.a, "", os.ErrDeadlineExceeded)
		if err := p.dial(t, p.hostA, "b:1"); err == nil || wire.IsRefused(err) {
			t.Errorf("dial: %v", err)
		}
		p.Rejoin("b")
		expect(t, p.a, "", nil)
	})
}

func TestPause(t *testing.T) {
	connected(t, func(t *testing.T, p pair) {
		p.Pause("b")
		write(t, p.a, "ping")
		go write(t, p.b, "pong")
		expect(t, p.a, "", os.ErrDeadlineExceeded)
		expect(t, p.b, "", os.ErrDeadlineExceeded)
		if err := p.dial(t, p.hostA, "b:1"); err != nil {
			t.Errorf("the kernel of a frozen process still accepts: %v", err)
		}
		p.Resume("b")
		expect(t, p.a, "pong", os.ErrDeadlineExceeded)
		expect(t, p.b, "ping", os.ErrDeadlineExceeded)
	})
}

func TestCut(t *testing.T) {
	connected(t, func(t *testing.T, p pair) {
		write(t, p.a, "lost")
		time.AfterFunc(time.Second, func() { p.Cut("b", "a") })
		expect(t, p.a, "", syscall.ECONNRESET)
		expect(t, p.b, "", syscall.ECONNRESET)
		if err := p.dial(t, p.hostA, "b:1"); err != nil {
			t.Errorf("redial: %v", err)
		}
	})
}
