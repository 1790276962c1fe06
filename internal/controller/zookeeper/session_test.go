package zookeeper

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
)

func TestAZnodeIsReadAgainAfterAChangeOrANewConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &session{
			Ensemble: Ensemble{Logger: slog.New(slog.DiscardHandler)}, ctx: t.Context(),
			connected: true, handshake: time.NewTimer(time.Hour), reconnected: make(chan struct{}),
		}
		events, looks := make(chan zk.Event), make(chan struct{}, 8)
		watch := func(ctx context.Context, path string) (<-chan zk.Event, error) {
			return s.setWatch(ctx, path, func() (<-chan zk.Event, error) { return events, nil })
		}
		go func() {
			_ = watchLoop(s.ctx, watch, controllerPath, func(<-chan zk.Event) error { looks <- struct{}{}; return nil })
		}()
		expect := func(want int, after string) {
			t.Helper()
			if synctest.Wait(); len(looks) != want {
				t.Fatalf("%d looks after %s, want %d", len(looks), after, want)
			}
		}
		expect(1, "the start")
		events <- zk.Event{Type: zk.EventNodeDeleted}
		expect(2, "a change")
		s.observe(zk.Event{Type: zk.EventSession, State: zk.StateDisconnected})
		expect(2, "a lost connection")
		s.observe(zk.Event{Type: zk.EventSession, State: zk.StateHasSession})
		expect(3, "a new connection")
	})
}
