package wire_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

func TestPipeliningAndBarriers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held := newParked()
		p := inMemory(t, wire.Options{Handler: held.handle}, wire.ListenerOptions{}).connect()
		p.send(frame(pipelinedKey, 1, ""), frame(pipelinedKey, 2, ""), frame(pipelinedKey, 3, ""),
			frame(barrierKey, 4, ""), frame(pipelinedKey, 5, ""))

		first := held.started()
		if len(first) != 3 {
			t.Fatalf("%d requests started, want the 3 before the barrier", len(first))
		}
		first[2].ReplyBytes([]byte("three"))
		first[1].NoReply()
		if p.closedWithin(time.Second) || len(held.started()) > 0 {
			t.Fatal("something happened while the first request was unanswered")
		}
		first[0].ReplyBytes([]byte("one"))
		p.expect(1, "one")
		p.expect(3, "three")

		for _, correlation := range []int32{4, 5} {
			next := held.started()
			if len(next) != 1 {
				t.Fatalf("%d requests started with request %d", len(next), correlation)
			}
			next[0].ReplyBytes(nil)
			p.expect(correlation, "")
		}
	})
}

func TestPipelineIsBounded(t *testing.T) {
	for _, limits := range []wire.Limits{{PipelinedRequests: 3}, {PipelinedBytes: 2500}} {
		synctest.Test(t, func(t *testing.T) {
			held := newParked()
			p := inMemory(t, wire.Options{Handler: held.handle, Limits: limits}, wire.ListenerOptions{}).connect()
			for i := range int32(10) {
				p.send(frame(pipelinedKey, i, strings.Repeat("x", 1000)))
			}
			first := held.started()
			first[0].NoReply()
			if more := held.started(); len(first) != 3 || len(more) != 1 {
				t.Errorf("with %+v, %d started, and then %d more; want 3 and 1", limits, len(first), len(more))
			}
		})
	}
}

// Requests of all sizes and both kinds, cut anywhere, are answered at once or
// later; every reply must come back whole and in order.
func TestRandomTrafficKeepsItsOrder(t *testing.T) {
	run := func(seed uint64, start func(wire.Options) *fixture, delay time.Duration) {
		handler := func(r *wire.Request) {
			if body := string(r.Body); len(body)%3 == 0 {
				r.ReplyBytes(r.Body)
			} else {
				time.AfterFunc(delay*time.Duration(len(body)%7), func() { r.ReplyBytes([]byte(body)) })
			}
		}
		p := start(wire.Options{Handler: handler, Limits: wire.Limits{BufferedBytes: 1 << 20}}).connect()
		random := rand.New(rand.NewPCG(seed, 0))
		var bodies []string
		var stream []byte
		for i := range int32(100) {
			body := strings.Repeat(strconv.Itoa(int(i)), random.IntN(1<<random.IntN(22)))
			bodies = append(bodies, body)
			stream = append(stream, frame(pipelinedKey+int16(random.IntN(5)/4), i, body)...)
		}
		go func() {
			for len(stream) > 0 {
				n, err := p.Write(stream[:min(len(stream), 1+random.IntN(1<<random.IntN(20)))])
				if stream = stream[n:]; err != nil {
					return
				}
			}
		}()
		for i, body := range bodies {
			p.expect(int32(i), body)
		}
	}
	for seed := range uint64(3) {
		synctest.Test(t, func(t *testing.T) {
			run(seed, func(o wire.Options) *fixture { return inMemory(t, o, wire.ListenerOptions{}) }, 20*time.Millisecond)
		})
		run(seed, func(o wire.Options) *fixture { return overTCP(t, o) }, 50*time.Microsecond)
	}
}

func TestReplyingNeverWaitsForThePeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held := newParked()
		p := inMemory(t, wire.Options{Handler: held.handle}, wire.ListenerOptions{}).connect()
		p.send(frame(pipelinedKey, 0, ""), frame(pipelinedKey, 1, ""))
		requests, long := held.started(), strings.Repeat("x", 2<<20)
		requests[1].ReplyBytes([]byte(long))
		requests[0].ReplyBytes([]byte(long))
		p.expect(0, long)
		p.expect(1, long)
	})
}

func TestPeersCloseIsNoticed(t *testing.T) {
	deferred := func(*wire.Request) {}
	blocking := func(r *wire.Request) { <-r.Conn.Context().Done() }
	for name, tc := range map[string]struct {
		handler  wire.Handler
		requests int32
	}{
		"deferred reply": {deferred, 1}, "behind a barrier": {deferred, 3},
		"blocking handler": {blocking, 1}, "behind a blocking handler": {blocking, 3},
	} {
		run := func(t *testing.T, start func(wire.Options) *fixture) {
			started, closed := make(chan struct{}), make(chan error)
			p := start(wire.Options{Handler: func(r *wire.Request) {
				r.Conn.OnClose(func() { closed <- r.Conn.Context().Err() })
				close(started)
				tc.handler(r)
			}}).connect()
			for i := range tc.requests {
				p.send(frame(barrierKey, i, ""))
			}
			<-started
			p.Close()
			if <-closed == nil {
				t.Error("the context outlived the connection")
			}
		}
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				run(t, func(o wire.Options) *fixture { return inMemory(t, o, wire.ListenerOptions{}) })
			})
			run(t, func(o wire.Options) *fixture { return overTCP(t, o) })
		})
	}
}

// A producer with acks=0 hangs up as soon as it has written.
func TestPipelinedRequestsBehindABarrierOutliveTheirSender(t *testing.T) {
	const slow = time.Second
	barriers := map[string]wire.Handler{
		"deferred reply":   func(r *wire.Request) { time.AfterFunc(slow, r.NoReply) },
		"blocking handler": func(r *wire.Request) { time.Sleep(slow); r.NoReply() },
	}
	stream := slices.Concat(frame(barrierKey, 1, ""), frame(barrierKey, 2, ""), frame(pipelinedKey, 3, "a"), frame(pipelinedKey, 4, "b"))
	for name, barrier := range barriers {
		// The server has read up to the cut when the first barrier starts.
		for cut := range len(stream) + 1 {
			synctest.Test(t, func(t *testing.T) {
				served, closed := "", make(chan struct{})
				var hook sync.Once
				p := inMemory(t, wire.Options{Handler: func(r *wire.Request) {
					hook.Do(func() { r.Conn.OnClose(func() { close(closed) }) })
					if r.Key == barrierKey {
						barrier(r)
						return
					}
					served += string(r.Body)
					r.NoReply()
				}}, wire.ListenerOptions{}).connect()
				p.send(stream[:cut])
				synctest.Wait()
				p.send(stream[cut:])
				p.Close()
				if <-closed; served != "ab" {
					t.Errorf("behind a %s, cut at byte %d: served %q", name, cut, served)
				}
			})
		}
	}
}

func TestNoOtherRequestOutlivesItsSender(t *testing.T) {
	for name, frames := range map[string][][]byte{
		"a full pipeline":       {frame(pipelinedKey, 1, ""), frame(pipelinedKey, 2, "")},
		"an unfinished request": {frame(barrierKey, 1, ""), frame(barrierKey, 2, ""), frame(pipelinedKey, 3, "body")[:15]},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := inMemory(t, wire.Options{Handler: newParked().handle, Limits: wire.Limits{PipelinedRequests: 1}}, wire.ListenerOptions{})
			p := f.connect()
			p.send(frames...)
			p.Close()
			if time.Sleep(time.Second); f.server.Connections() > 0 {
				t.Errorf("%s kept the connection open", name)
			}
		})
	}
}

func TestPanicClosesOnlyItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, wire.Options{Handler: func(r *wire.Request) { r.ReplyBytes([]byte{r.Body[0]}) }}, wire.ListenerOptions{})
		bad, good := f.connect(), f.connect()
		bad.send(frame(pipelinedKey, 1, ""), frame(pipelinedKey, 2, "never served"))
		if !bad.closedWithin(time.Second) {
			t.Error("the connection stayed open")
		}
		good.send(frame(barrierKey, 1, "x"))
		good.expect(1, "x")
	})
}

func TestMuteDelaysRequestsNotReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := inMemory(t, wire.Options{Handler: func(r *wire.Request) {
			r.Conn.Mute(time.Second)
			echo(r)
		}}, wire.ListenerOptions{}).connect()
		begin := time.Now()
		p.send(frame(pipelinedKey, 0, "a"), frame(pipelinedKey, 1, "a"), frame(pipelinedKey, 2, "a"))
		for i := range int32(3) {
			if p.expect(i, "a"); time.Since(begin) != time.Duration(i)*time.Second {
				t.Errorf("reply %d came after %v", i, time.Since(begin))
			}
		}
	})
}

func TestBareTokenThenFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := inMemory(t, wire.Options{Handler: func(r *wire.Request) {
			if echo(r); r.Key == wire.TokenKey {
				r.Conn.CloseAfterReplies(errors.New("done"))
			} else {
				r.Conn.ExpectToken()
			}
		}}, wire.ListenerOptions{}).connect()
		p.send(frame(barrierKey, 1, "a"), sized([]byte("token")), frame(barrierKey, 2, "never served"))
		p.expect(1, "a")
		if got := string(p.readFrame()); got != "token" || !p.closedWithin(time.Second) {
			t.Errorf("got %q, or the connection stayed open", got)
		}
	})
}

func TestAfterBurstRunsAfterEachBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var steps []string
		p := inMemory(t, wire.Options{Handler: func(r *wire.Request) {
			if steps = append(steps, string(r.Body)); r.Key == pipelinedKey {
				r.Conn.AfterBurst(func() { steps = append(steps, "|") })
			}
			r.NoReply()
		}}, wire.ListenerOptions{}).connect()
		p.send(frame(pipelinedKey, 1, "a"), frame(pipelinedKey, 2, "b"), frame(barrierKey, 3, "c"),
			frame(pipelinedKey, 4, "d"), frame(pipelinedKey, 5, "unfinished")[:6])
		synctest.Wait()
		if got := strings.Join(steps, ""); got != "ab|cd|" {
			t.Errorf("got %s", got)
		}
	})
}
