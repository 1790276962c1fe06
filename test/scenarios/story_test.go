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
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit/rig"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// patience bounds a whole story. It is far above what a busy machine needs.
const patience = 90 * time.Second

// dialTimeout is franz-go's default.
const dialTimeout = 10 * time.Second

// story is a cluster, and the ways in which the tests act on it and look at it.
type story struct {
	*tidemarktest.Cluster
	t     *testing.T
	ctx   context.Context
	admin *kadm.Client
}

func begin(t *testing.T, config tidemarktest.Config) *story {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s := &story{t: t, ctx: ctx}
	s.startCluster(withController(t, config))
	s.admin = kadm.NewClient(s.client())
	return s
}

// steady returns settings under which nobody is suspected, however long it is
// silent, so that a story can hold a follower back at will.
func steady() map[string]string {
	return map[string]string{
		"broker.session.timeout.ms": "600000", "replica.lag.time.max.ms": "600000",
		"tidemark.replica.stall.timeout.ms": "600000",
	}
}

// impatient returns the options of a story's client, which is secured as the
// story is, and notices faults at once.
func impatient(ctx context.Context, seeds []string, opts ...kgo.Opt) []kgo.Opt {
	common := []kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(20 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.RetryBackoffFn(rig.Backoff),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1), kgo.AlwaysRetryEOF(),
	}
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

func (s *story) client(opts ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	client, err := kgo.NewClient(impatient(s.ctx, s.Addrs(), opts...)...)
	s.check(err)
	s.t.Cleanup(client.Close)
	return client
}

func (s *story) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// await returns once try stops complaining.
func (s *story) await(try func() error) {
	s.t.Helper()
	for err := try(); err != nil; err = try() {
		select {
		case <-s.ctx.Done():
			s.t.Fatalf("gave up waiting: %v", err)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// differs is the complaint for await.
func differs[T comparable](what string, got []T, want ...T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// write has the client write values to partition 0, each in a batch of its own.
func (s *story) write(client *kgo.Client, topic string, values ...string) {
	s.t.Helper()
	for _, value := range values {
		s.check(client.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
}

// read has a new consumer read the first n values of a partition.
func (s *story) read(topic string, partition int32, n int) []string {
	s.t.Helper()
	values, err := consume(s.ctx, s.Addrs(), topic, partition, n)
	s.check(err)
	return values
}

func consume(ctx context.Context, seeds []string, topic string, partition int32, n int) ([]string, error) {
	client, err := kgo.NewClient(impatient(ctx, seeds, kgo.ConsumePartitions(
		map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	values := poll(ctx, client, n)
	if len(values) < n {
		return values, fmt.Errorf("%s-%d gave %d of %d records", topic, partition, len(values), n)
	}
	return values, nil
}

// poll returns the values that a consumer gets until it has at least n, or ctx ends.
func poll(ctx context.Context, consumer *kgo.Client, n int) (values []string) {
	for len(values) < n && ctx.Err() == nil {
		consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

// expect fails unless partition 0 holds exactly these values.
func (s *story) expect(topic string, want ...string) {
	s.t.Helper()
	s.check(differs(topic, s.read(topic, 0, len(want)), want...))
}

// awaitIdentical waits until the brokers' copies of partition 0 are the same bytes.
func (s *story) awaitIdentical(topic string, brokers ...int32) {
	s.t.Helper()
	var dirs []string
	for _, id := range brokers {
		dirs = append(dirs, s.Dir(id))
	}
	s.await(func() error { return identical(topic+"-0", dirs) })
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
func (s *story) logged(broker int32, topic, text string) bool {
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

func settingsOf(pairs []string) map[string]*string {
	settings := map[string]*string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = &value
	}
	return settings
}
