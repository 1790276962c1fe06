package scenarios

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// scenarioTimeout bounds a whole scenario. It is far above what a busy machine needs.
const scenarioTimeout = 90 * time.Second

// dialTimeout is franz-go's default.
const dialTimeout = 10 * time.Second

// scenario is a cluster, and the ways in which the tests act on it and look at it.
type scenario struct {
	*tidemarktest.Cluster
	t     *testing.T
	ctx   context.Context
	admin *kadm.Client
}

func begin(t *testing.T, config tidemarktest.Config) *scenario {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), scenarioTimeout)
	t.Cleanup(cancel)
	s := &scenario{t: t, ctx: ctx}
	s.startCluster(withController(t, config))
	s.admin = kadm.NewClient(s.client())
	return s
}

// noFailureDetection returns settings under which nobody is suspected, however long it is
// silent, so that a scenario can hold a follower back at will.
func noFailureDetection() map[string]string {
	return map[string]string{
		"broker.session.timeout.ms": "600000", "replica.lag.time.max.ms": "600000",
		"tidemark.replica.stall.timeout.ms": "600000",
	}
}

// clientOptions returns the options of a scenario's client, which is secured as the
// scenario is, and notices faults at once.
func clientOptions(ctx context.Context, seeds []string, opts ...kgo.Opt) []kgo.Opt {
	common := testkit.Quick(kgo.SeedBrokers(seeds...))
	dial := new(net.Dialer).DialContext
	if security := securityOf(ctx); security.TLS != nil {
		dial = (&tls.Dialer{Config: security.TLS("127.0.0.1")}).DialContext
		common = append(common, kgo.SASL(security.SASL))
	}
	return slices.Concat(common, []kgo.Opt{retriable(dial)}, opts)
}

// retriable has a client retry a failed dial. franz-go otherwise gives up a request
// to a coordinator if two searches for it in a row happen to ask a dead broker.
func retriable(dial func(ctx context.Context, network, address string) (net.Conn, error)) kgo.Opt {
	return kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", kerr.NetworkException, err)
		}
		return conn, nil
	})
}

func (s *scenario) client(opts ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	return testkit.Connect(s.t, s.Addrs(), clientOptions(s.ctx, s.Addrs(), opts...)...)
}

// differs returns an error unless got is want.
func differs[T comparable](what string, got []T, want ...T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// read has a new consumer read the first n values of a partition.
func (s *scenario) read(topic string, partition int32, n int) []string {
	s.t.Helper()
	values, err := consume(s.ctx, s.Addrs(), topic, partition, n)
	testkit.Check(s.t, err)
	return values
}

func consume(ctx context.Context, seeds []string, topic string, partition int32, n int) ([]string, error) {
	client, err := kgo.NewClient(clientOptions(ctx, seeds, testkit.FromStart(topic, partition))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	values := testkit.Poll(ctx, client, n)
	if len(values) < n {
		return values, fmt.Errorf("%s-%d gave %d of %d records", topic, partition, len(values), n)
	}
	return values, nil
}

// expect fails unless partition 0 holds exactly these values.
func (s *scenario) expect(topic string, want ...string) {
	s.t.Helper()
	testkit.Check(s.t, differs(topic, s.read(topic, 0, len(want)), want...))
}

// awaitIdentical waits until the brokers' copies of partition 0 are the same bytes.
func (s *scenario) awaitIdentical(topic string, brokers ...int32) {
	s.t.Helper()
	var dirs []string
	for _, id := range brokers {
		dirs = append(dirs, s.Dir(id))
	}
	testkit.Eventually(s.t, func() error { return identical(topic+"-0", dirs) })
}

func identical(partition string, dirs []string) error {
	var first []byte
	for i, dir := range dirs {
		log, err := logBytes(dir, partition)
		switch {
		case err != nil:
			return err
		case len(log) == 0:
			return fmt.Errorf("%s has no records of %s", dir, partition)
		case i == 0:
			first = log
		case !bytes.Equal(log, first):
			return fmt.Errorf("%s differs: %d bytes in %s, %d in %s", partition, len(first), dirs[0], len(log), dir)
		}
	}
	return nil
}

func logBytes(dir, partition string) ([]byte, error) {
	segments, err := filepath.Glob(filepath.Join(dir, partition, "*.log"))
	var log []byte
	for _, segment := range segments {
		data, readErr := os.ReadFile(segment)
		log, err = append(log, data...), errors.Join(err, readErr)
	}
	return log, err
}

// logged reports whether a broker's own copy of partition 0 holds the text.
func (s *scenario) logged(broker int32, topic, text string) bool {
	log, _ := logBytes(s.Dir(broker), topic+"-0")
	return bytes.Contains(log, []byte(text))
}

func numbered(prefix string, n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprint(prefix, i)
	}
	return values
}
