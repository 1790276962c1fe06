package cli

import (
	"context"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// unanswered is a connection to a node that dies before its first reply.
type unanswered struct{ net.Conn }

func (unanswered) Read([]byte) (int, error) { return 0, io.EOF }

func TestRecordsMoveThoughANodeDiesBeforeItsFirstReply(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"PLAINTEXT", "SASL_SSL"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			config, client := tidemarktest.Config{Brokers: 1}, map[string]string{}
			if protocol == "SASL_SSL" {
				ca := authtest.NewAuthority(t)
				config.Settings, client = ca.Secured(t), ca.Client("SCRAM-SHA-512", "node")
			}
			sh, c := startCluster(t, config)
			login := "--command-config=" + authtest.PropertiesFile(t, client)
			sh.run("topics --create --topic orders", login).ok()

			// The seed is an alias that always answers. Every other connection to the broker's own address does not.
			seed := closedPort(t)
			var dials atomic.Int32
			sh = shellAt(t, seed)
			sh.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, c.Addrs()[0])
				if err == nil && address != seed && dials.Add(1)%2 == 1 {
					return unanswered{conn}, nil
				}
				return conn, err
			}
			sh.piping("one\n").run("produce --topic orders", login).ok()
			if dials.Swap(0) < 2 {
				t.Error("the producer lost no connection")
			}
			sh.run("consume --topic orders --from-beginning --max-messages 1", login).prints("one\n")
			if dials.Load() < 2 {
				t.Error("the consumer lost no connection")
			}
		})
	}
}

func TestMissingSecurityIsNamed(t *testing.T) {
	t.Parallel()
	ca := authtest.NewAuthority(t)
	sh, c := startCluster(t, tidemarktest.Config{Brokers: 1, Settings: ca.Secured(t)})
	noLogin := "--command-config=" + authtest.PropertiesFile(t, authtest.Merge(ca.Client("SCRAM-SHA-512", "node"), map[string]string{"security.protocol": "SSL"}))
	for _, line := range []string{"produce --topic orders", "consume --topic orders"} {
		sh.run(line).exits(exitUnreachable, "TLS or SASL")
		sh.run(line, noLogin).exits(exitUnreachable, "TLS or SASL")
	}
	plain, open := startCluster(t, tidemarktest.Config{Brokers: 1})
	plain.run("mirror --from "+c.Addrs()[0]+" --to "+open.Addrs()[0]).exits(exitUnreachable, "--from-config", "TLS or SASL")
	plain.run("produce --topic orders", noLogin).exits(exitUnreachable, "the TLS handshake failed")
}

// slowLink delivers 100 bytes a millisecond at most.
type slowLink struct{ net.Conn }

func (l slowLink) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p[:min(len(p), 10_000)])
	time.Sleep(time.Duration(n) * time.Millisecond / 100)
	return n, err
}

func TestAReplyMayTakeLongerThanTheTimeoutWhileItKeepsComing(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1})
	line := strings.Repeat("x", 100*int((ops.ReachTimeout+time.Second).Milliseconds())) + "\n"
	sh.run("topics --create --topic orders").ok()
	sh.piping(line).run("produce --topic orders --compression-codec none").ok()
	sh.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return slowLink{conn}, err
	}
	if got := sh.run("consume --topic orders --from-beginning --max-messages 1 --timeout-ms 15000").ok(); got.stdout != line {
		t.Errorf("%d bytes were printed, of %d", len(got.stdout), len(line))
	}
}

// slowUplink sends 1,000 bytes a millisecond at most.
type slowUplink struct{ net.Conn }

func (l slowUplink) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(len(p)) * time.Microsecond)
	return l.Conn.Write(p)
}

func TestAFileMayTakeLongerToProduceThanTheDeliveryTimeout(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1})
	sh.run("topics --create --topic orders").ok()
	sh.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return slowUplink{conn}, err
	}
	// The client checks the timeout only while a partition has no request in flight, as with acks=1 after each.
	sh.piping(numbered(10_000, 1000)).run("produce --topic orders --command-property delivery.timeout.ms=6000 --command-property max.request.size=100000 --acks 1").ok()
}

func TestTheSendWindowFitsTheLink(t *testing.T) {
	record := &kgo.Record{Value: make([]byte, 10_000)}
	for _, bytesPerSecond := range []int{10_000, 2_500_000, 100_000_000} {
		w, now, took := sendWindow{deliveryTimeout: 30 * time.Second, size: minSendWindow}, time.Unix(0, 0), time.Duration(0)
		for range 12 {
			for full := false; !full; {
				full = w.add(record, now)
			}
			if took = 100*time.Millisecond + time.Duration(w.used)*time.Second/time.Duration(bytesPerSecond); took > 10*time.Second {
				t.Fatalf("at %d bytes a second, a record waits for %v", bytesPerSecond, took)
			}
			now = now.Add(took)
			w.delivered(now)
		}
		if took < 4*time.Second {
			t.Errorf("at %d bytes a second, the link falls idle every %v", bytesPerSecond, took)
		}
	}
}
