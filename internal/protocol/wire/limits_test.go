package wire_test

import (
	"encoding/binary"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

func claim(size uint32) []byte { return binary.BigEndian.AppendUint32(nil, size) }

func TestBadFramesCloseTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, wire.Options{Handler: echo, Limits: wire.Limits{RequestBytes: 1000}}, wire.ListenerOptions{})
		for name, bytes := range map[string][]byte{
			"too large":         claim(1001),
			"negative length":   claim(1 << 31),
			"empty":             claim(0),
			"short header":      sized([]byte{0, 3, 0, 0}),
			"negative key":      frame(wire.TokenKey, 1, ""),
			"client id too big": sized([]byte{0, 3, 0, 0, 0, 0, 0, 1, 0, 9, 'x'}),
			"tag too big":       sized([]byte{0, 3, 0, 12, 0, 0, 0, 1, 0, 0, 1, 0, 99}),
			"HTTP":              []byte("GET / HTTP/1.1\r\n\r\n"),
		} {
			p := f.connect()
			if p.send(bytes); !p.closedWithin(time.Second) {
				t.Errorf("%s: the connection stayed open", name)
			}
		}
	})
}

func TestUnknownApiVersionsReachesTheHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := inMemory(t, wire.Options{Handler: func(r *wire.Request) { r.ReplyBytes([]byte("v0")) }}, wire.ListenerOptions{}).connect()
		p.send(sized([]byte{0, 18, 3, 231, 0, 0, 0, 7, 0, 1, 'x', 0xff, 0xff}))
		p.expect(7, "v0") // and no tags in the header
	})
}

func heapInUse() int64 {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

func TestClaimedLengthsTakeNoMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, wire.Options{Handler: echo}, wire.ListenerOptions{})
		before := heapInUse()
		for range 200 {
			f.connect().send(claim(90<<20), make([]byte, 2000))
		}
		synctest.Wait()
		if grown := heapInUse() - before; grown > 8<<20 {
			t.Errorf("200 claims took %d bytes", grown)
		}
	})
}

func TestIdleConnectionsAreCheap(t *testing.T) {
	const count = 400
	f := overTCP(t, wire.Options{Handler: echo})
	before, body := heapInUse(), strings.Repeat("x", 100<<10)
	for range count {
		p := f.connect()
		p.send(frame(barrierKey, 1, body))
		p.expect(1, body)
	}
	if each := (heapInUse() - before) / count; each > 16<<10 {
		t.Errorf("an idle connection takes %d bytes, both ends together", each)
	} else {
		t.Logf("%d bytes each", each)
	}
}

func TestRequestMemoryIsBoundedAndNeverDeadlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var handling, peak int
		count := func(n int) {
			mu.Lock()
			defer mu.Unlock()
			handling += n
			peak = max(peak, handling)
		}
		f := inMemory(t, wire.Options{Limits: wire.Limits{BufferedBytes: 8 << 20}, Handler: func(r *wire.Request) {
			count(1)
			time.Sleep(time.Minute) // A slow disk is no reason to evict anybody.
			count(-1)
			r.ReplyBytes(nil)
		}}, wire.ListenerOptions{})
		request := frame(pipelinedKey, 1, strings.Repeat("x", 1_000_000))
		var wg sync.WaitGroup
		for range 30 {
			p := f.connect()
			wg.Go(func() {
				p.send(request)
				p.expect(1, "")
			})
		}
		wg.Wait()
		if peak > 5 {
			t.Errorf("%d requests of 1 MB were in memory at once, with a budget of 4 MiB for their size", peak)
		}
	})
}

func TestStalledRequestsYieldToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, wire.Options{Limits: wire.Limits{BufferedBytes: 2 << 20}, Handler: func(r *wire.Request) {
			if string(r.Body) == "node" {
				r.Conn.Exempt()
			}
			r.ReplyBytes(nil)
		}}, wire.ListenerOptions{})
		request := frame(barrierKey, 1, strings.Repeat("x", 1_000_000))
		stalled := []peer{f.connect(), f.connect()}
		for _, p := range stalled {
			p.send(request[:900_000])
		}
		if stalled[0].closedWithin(time.Millisecond) {
			t.Fatal("evicted while nobody waited")
		}
		took := func(frames ...[]byte) time.Duration {
			begin, p := time.Now(), f.connect()
			for _, frame := range frames {
				p.send(frame)
				p.expect(1, "")
			}
			return time.Since(begin)
		}
		if d := took(frame(barrierKey, 1, strings.Repeat("x", 20_000))); d > 0 {
			t.Errorf("a small request waited %v", d)
		}
		if d := took(frame(barrierKey, 1, "node"), request); d > 0 {
			t.Errorf("a node's request waited %v", d)
		}
		if d := took(request); d == 0 || d > 3*time.Second || !stalled[0].closedWithin(time.Second) {
			t.Errorf("a large request waited %v, or the stalled one stayed", d)
		}
	})
}

func TestConnectionLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := wire.ConnectionLimits{Total: 4, PerAddress: 1, Overrides: map[string]int{"big": 2, "barred": 0}}
		f := inMemory(t, wire.Options{Handler: echo, Connections: func() wire.ConnectionLimits { return limits }}, wire.ListenerOptions{})
		var last peer
		admitted := func(host string) bool {
			f.network = f.net.Host(host)
			p := f.connect()
			if p.closedWithin(time.Second) {
				return false
			}
			last = p
			return true
		}
		for i, tc := range []struct {
			host string
			want bool
		}{{"barred", false}, {"a", true}, {"a", false}, {"big", true}, {"big", true}, {"big", false}, {"b", true}, {"c", false}} {
			if admitted(tc.host) != tc.want {
				t.Errorf("connection %d, from %s: admitted = %v", i, tc.host, !tc.want)
			}
		}
		last.Close()
		if synctest.Wait(); !admitted("b") {
			t.Error("a closed connection kept its place")
		}
		internal, _ := f.net.Host("server").Listen(":2")
		f.server.Serve(internal, wire.ListenerOptions{Internal: true})
		if f.addr = "server:2"; !admitted("node") {
			t.Error("clients locked a node out")
		}
	})
}

func TestIdleTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := inMemory(t, wire.Options{Handler: echo, Limits: wire.Limits{IdleTime: time.Minute}}, wire.ListenerOptions{}).connect()
		for range 5 {
			p.send(frame(barrierKey, 1, ""))
			if p.expect(1, ""); p.closedWithin(59 * time.Second) {
				t.Fatal("closed while in use")
			}
		}
		if !p.closedWithin(2 * time.Second) {
			t.Error("still open after a minute of silence")
		}
	})
}

func TestLimitsBeforeAuthentication(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, wire.Options{Limits: wire.Limits{AnonymousBytes: 100}, Handler: func(r *wire.Request) {
			if string(r.Body) == "password" {
				r.Conn.Authenticated()
			}
			r.ReplyBytes(nil)
		}}, wire.ListenerOptions{Authenticate: true})
		greedy, slow, known := f.connect(), f.connect(), f.connect()
		if greedy.send(claim(101)); !greedy.closedWithin(time.Second) {
			t.Error("a stranger may send a large request")
		}
		known.send(frame(barrierKey, 1, "password"))
		known.expect(1, "")
		slow.send(frame(barrierKey, 1, "guess"))
		if slow.expect(1, ""); !slow.closedWithin(time.Minute) {
			t.Error("a stranger may stay")
		}
		known.send(frame(barrierKey, 2, strings.Repeat("x", 1000)))
		known.expect(2, "")
	})
}

func TestUnreadRepliesGiveWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		long := strings.Repeat("x", 3<<20)
		f := inMemory(t, wire.Options{Limits: wire.Limits{BufferedBytes: 8 << 20}, Handler: func(r *wire.Request) {
			r.ReplyBytes([]byte(long))
		}}, wire.ListenerOptions{})
		var newest peer
		for range 10 {
			newest = f.connect()
			newest.send(frame(barrierKey, 1, ""))
			synctest.Wait()
		}
		if open := f.server.Connections(); open != 2 {
			t.Errorf("%d replies of 3 MiB wait in a budget of 8", open)
		}
		newest.expect(1, long)
	})
}
