//go:build interop

package interop

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// topic also names the group that reads it.
const topic = "orders"

// allCodecs is in the order of the codecs' numbers.
func allCodecs() []string { return []string{"none", "gzip", "snappy", "lz4", "zstd"} }

// sendFunc writes each value, with itself as its key, and awaits every ack.
type sendFunc func(codec string, values []string) error

// client is a library under test. Starting it starts a consumer in a group,
// which reports each value to the session and commits.
type client struct {
	name  string
	start func(*session) sendFunc
	// idempotent clients may neither fail a write nor repeat one. The others
	// leave retrying to the application.
	idempotent bool
	codecs     []string
}

func clients() []client {
	return []client{
		{"java", javaClient("classic"), true, allCodecs()},
		{"java-consumer-protocol", javaClient("consumer"), true, allCodecs()},
		{"java3", java3Client, true, allCodecs()},
		{"spring", springClient, true, allCodecs()},
		{"confluent-kafka", pythonClient("use_confluent.py", "classic"), true, allCodecs()},
		{"confluent-kafka-consumer-protocol", pythonClient("use_confluent.py", "consumer"), true, allCodecs()},
		{"kcat", kcatClient, false, allCodecs()},
		{"franz-go", franzClient, true, allCodecs()},
		{"sarama", saramaClient, false, allCodecs()},
		{"kafka-go", kafkaGoClient, false, allCodecs()},
		{"kafka-python", pythonClient("use_kafka_python.py"), true, allCodecs()},
		{"aiokafka", pythonClient("use_aiokafka.py"), true, allCodecs()},
		{"kafkajs", nodeClient, false, []string{"none", "gzip"}},
	}
}

// session is one client's time with one cluster.
type session struct {
	*cluster
	library client
	send    sendFunc
	acked   map[string]string // Each value's codec.

	mu     sync.Mutex
	read   map[string]bool
	broken error
}

func (s *session) noteRead(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.read[value] = true
}

// noteBroken reports a consumer that has given up.
func (s *session) noteBroken(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = err
}

func TestClientsLoseNothingWhenBrokersDie(t *testing.T) {
	for _, client := range clients() {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			s := &session{cluster: start(t, testkit.Options{Properties: smallInternalTopics()}), library: client, acked: map[string]string{}, read: map[string]bool{}}
			s.createTopic(topic, 3)
			s.send = client.start(s)
			s.write()
			s.awaitConsumer()
			s.lose(s.leader(topic))
			s.lose(s.coordinator())
			s.checkLog()
		})
	}
}

// write sends a few records with each codec.
func (s *session) write() {
	for _, codec := range s.library.codecs {
		values := make([]string, 30)
		for i := range values {
			// Some clients send a batch plain unless compressing shrinks it.
			values[i] = fmt.Sprintf("%d-%s", len(s.acked)+i, strings.Repeat("x", 300))
		}
		testkit.Eventually(s.t, func() error {
			err := s.send(codec, values)
			if s.library.idempotent {
				return testkit.Fatal(err)
			}
			return err
		})
		for _, value := range values {
			s.acked[value] = codec
		}
	}
}

// lose kills a node while the client writes, and expects all to go on without it.
func (s *session) lose(n *testkit.Node) {
	s.t.Logf("killing node %d", n.ID)
	time.AfterFunc(20*time.Millisecond, n.Kill)
	for n.Running() {
		s.write()
	}
	s.write()
	s.awaitConsumer()
	s.restart(n)
}

func (s *session) coordinator() *testkit.Node {
	found := s.admin.FindGroupCoordinators(testkit.Context(s.t), topic)
	testkit.Check(s.t, found.Error())
	return s.Node(found[topic].NodeID)
}

// awaitConsumer waits until the group has read and committed all that was acked.
func (s *session) awaitConsumer() {
	s.t.Helper()
	s.awaitRead()
	s.awaitCommitted()
}

func (s *session) awaitRead() {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.broken != nil {
			return testkit.Fatal(s.broken)
		}
		for value := range s.acked {
			if !s.read[value] {
				return fmt.Errorf("the consumer has read %d of %d values", len(s.read), len(s.acked))
			}
		}
		return nil
	})
}

func (s *session) awaitCommitted() {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		offsets, err := s.admin.FetchOffsets(s.t.Context(), topic)
		var committed int64
		offsets.Each(func(o kadm.OffsetResponse) { committed += o.At })
		if size := s.size(topic); committed != size {
			return errors.Join(fmt.Errorf("the group has committed %d of %d records", committed, size), err)
		}
		return nil
	})
}

// checkLog reads the topic with another client. A client that misjudges the
// broker's release shows here, by quietly not compressing.
func (s *session) checkLog() {
	copies := map[string]int{}
	for _, r := range s.records(topic) {
		value := string(r.Value)
		copies[value]++
		want, sent := s.acked[value]
		if got := int(r.Attrs.CompressionType()); !sent || got != slices.Index(allCodecs(), want) {
			s.t.Fatalf("the log has %.10q with codec %d; it was sent with %q", value, got, want)
		}
	}
	for value := range s.acked {
		if n := copies[value]; n == 0 || n > 1 && s.library.idempotent {
			s.t.Fatalf("the log has %d copies of %.10q", n, value)
		}
	}
}
