package wire_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// describe answers ApiVersions, and Metadata with the client's id.
func describe(r *wire.Request) {
	req := kmsg.RequestForKey(r.Key)
	req.SetVersion(r.Version)
	if err := req.ReadFrom(r.Body); err != nil {
		r.Drop(err)
		return
	}
	resp := req.ResponseKind()
	switch resp := resp.(type) {
	case *kmsg.ApiVersionsResponse:
		resp.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: 3, MaxVersion: 12}, {ApiKey: 18, MaxVersion: 3}}
	case *kmsg.MetadataResponse:
		resp.ClusterID = &r.ClientID
	}
	r.Reply(resp)
}

func TestFramingAgreesWithFranzGo(t *testing.T) {
	f := overTCP(t, wire.Options{Handler: describe})
	client, err := kgo.NewClient(kgo.SeedBrokers(f.addr), kgo.ClientID("franz"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client.SeedBrokers()[0])
	if err != nil || *resp.ClusterID != "franz" {
		t.Fatalf("%+v, %v", resp, err)
	}
}

func TestDoAtPlainAndFlexibleVersions(t *testing.T) {
	c := overTCP(t, wire.Options{Handler: describe}).client()
	for _, version := range []int16{2, 3, 12} {
		resp, err := c.Do(t.Context(), &kmsg.MetadataRequest{Version: version})
		if err != nil || *resp.(*kmsg.MetadataResponse).ClusterID != "test" {
			t.Errorf("Metadata v%d: %+v, %v", version, resp, err)
		}
		resp, err = c.Do(t.Context(), &kmsg.ApiVersionsRequest{Version: min(version, 3)})
		if err != nil || len(resp.(*kmsg.ApiVersionsResponse).ApiKeys) != 2 {
			t.Errorf("ApiVersions v%d: %+v, %v", version, resp, err)
		}
	}
}

func TestCallStreamAndSend(t *testing.T) {
	c := overTCP(t, wire.Options{Handler: func(r *wire.Request) {
		if r.Version == 1 {
			r.NoReply()
		} else {
			echo(r)
		}
	}}).client()
	for _, size := range []int{10, 3 << 20, 5000} {
		body := strings.Repeat("0123456789", size/10)
		if err := c.Send(t.Context(), barrierKey, 1, []byte(body)); err != nil {
			t.Fatal(err)
		}
		err := c.Stream(t.Context(), barrierKey, 0, []byte(body), func(r io.Reader, got int) error {
			half, err := io.ReadAll(io.LimitReader(r, int64(got/2)))
			if got != len(body) || string(half) != body[:got/2] {
				t.Errorf("streamed %d bytes, or the wrong ones", got)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		if reply, err := c.Call(t.Context(), barrierKey, 0, []byte(body)); err != nil || string(reply) != body {
			t.Errorf("%d bytes came back as %d: %v", len(body), len(reply), err)
		}
	}
}

func TestDuplexSkipsWhatIsUnansweredOrUnread(t *testing.T) {
	d := overTCP(t, wire.Options{Handler: func(r *wire.Request) {
		if len(r.Body) == 0 {
			r.NoReply()
		} else {
			echo(r)
		}
	}}).client().Duplex()
	var last int32
	for _, body := range []string{"", "unread", "wanted"} {
		last = d.BeginSend(pipelinedKey, 0, []byte(body))
		if err := d.Finish(); err != nil {
			t.Fatal(err)
		}
	}
	if _, _, _, err := d.Receive(); err != nil {
		t.Fatal(err)
	}
	id, size, body, err := d.Receive()
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := io.ReadAll(body); id != last || size != 6 || string(got) != "wanted" {
		t.Errorf("got reply %d, %q", id, got)
	}
}

func TestDuplexBeginsToSendWithoutWaiting(t *testing.T) {
	d := overTCP(t, wire.Options{Handler: echo}).client().Duplex()
	for _, size := range []int{10, 16 << 20, 10} { // No socket takes 16 MiB at once.
		want := bytes.Repeat([]byte("0123456789"), size/10)
		sent := d.BeginSend(pipelinedKey, 0, want)
		if size == 10 && runtime.GOOS == "linux" && !d.Finished() {
			t.Error("a small request was not sent at once")
		}
		if err := d.Finish(); err != nil || !d.Finished() {
			t.Fatalf("the request was not finished: %v", err)
		}
		id, _, body, err := d.Receive()
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(body); id != sent || !bytes.Equal(got, want) {
			t.Errorf("%d bytes came back as %d, in reply %d", len(want), len(got), id)
		}
	}
}

func TestPeerAndJSON(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		double := wire.JSONRoute(barrierKey, "Double", func(ctx context.Context, _ *wire.Conn, n int) (int, error) {
			if n == 0 {
				<-ctx.Done()
			}
			if n < 0 {
				return 0, errcode.New(kerr.NotController, "Ask node %d.", -n)
			}
			return 2 * n, nil
		})
		f := inMemory(t, wire.Options{Handler: wire.Dispatch(double)}, wire.ListenerOptions{})
		var dials int
		peer := wire.NewPeer(wire.Dialer{Network: f.network, Authenticate: func(context.Context, *wire.Client) error {
			dials++
			return nil
		}}, f.addr)
		call := func(req any) (n int, err error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			err = wire.CallJSON(ctx, peer, barrierKey, req, &n)
			return n, err
		}
		if _, err := call(-3); !errors.Is(err, kerr.NotController) || err.Error() != "Ask node 3." {
			t.Errorf("a handler's error became %v", err)
		}
		if _, err := call("text"); !errors.Is(err, kerr.InvalidRequest) {
			t.Errorf("a malformed request gave %v", err)
		}
		if _, err := call(0); !errors.Is(err, context.DeadlineExceeded) || dials != 1 {
			t.Errorf("an unanswered call gave %v, after %d dials", err, dials)
		}
		if n, err := call(21); n != 42 || err != nil || dials != 2 {
			t.Errorf("got %d, %v, after %d dials", n, err, dials)
		}
		if _, err := peer.Call(t.Context(), pipelinedKey, 0, nil); err == nil {
			t.Error("a request without a route was answered")
		}
		f.net.Isolate("server")
		time.AfterFunc(time.Millisecond, peer.Close)
		if _, err := call(1); !errors.Is(err, context.Canceled) {
			t.Errorf("closing during a dial gave %v", err)
		}
	})
}

func TestIsRefused(t *testing.T) {
	port, err := testutil.ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	defer port.Release()
	if _, err := wire.TCP().Dial(t.Context(), port.Addr); !wire.IsRefused(err) {
		t.Errorf("dialing a closed port gave %v", err)
	}
}
