//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// Producers with their library's defaults write without a pause, while an operator
// moves the leaders in every ordinary way.
func TestStockProducersLoseNothingWhileLeadersChange(t *testing.T) {
	plain := testkit.Options{Properties: smallInternalTopics()}
	t.Run("sarama", func(t *testing.T) {
		t.Parallel()
		s := newStockSession(t, plain)
		s.writeThrough(stockSarama(s), s.moveLeaders) // With acks=1, a crash may lose records.
	})
	t.Run("kafkajs", func(t *testing.T) {
		t.Parallel()
		s := newStockSession(t, plain)
		s.writeThrough(s.node(nil, "stock.cjs", s.Bootstrap()), s.moveLeaders, s.crashEach)
	})
	t.Run("kafkajs with TLS", func(t *testing.T) {
		t.Parallel()
		ca := authtest.NewAuthority(t)
		trust := map[string]string{"security.protocol": "SSL", "ssl.truststore.type": "PEM", "ssl.truststore.location": ca.File}
		byName := strings.NewReplacer("127.0.0.1", "localhost").Replace
		s := newStockSession(t, testkit.Options{
			Properties: authtest.Merge(smallInternalTopics(), map[string]string{
				"listener.security.protocol.map": "PLAINTEXT:SSL,CONTROLLER:SSL", "ssl.truststore.type": "PEM", "ssl.truststore.location": ca.File,
				"ssl.keystore.type": "PEM", "ssl.keystore.location": authtest.File(t, ca.Issue("node", "127.0.0.1", "localhost").PEM()),
			}),
			Configure:     func(n *testkit.Node) { n.Properties["advertised.listeners"] = "PLAINTEXT://" + byName(n.Addr) },
			ClientOptions: franzOptions(t, trust),
		})
		s.writeThrough(s.node([]string{"STOCK_TLS=on", "NODE_EXTRA_CA_CERTS=" + ca.File}, "stock.cjs", byName(s.Bootstrap())), s.moveLeaders, s.crashEach)
	})
}

type stockSession struct {
	*session
	sends atomic.Int64 // that succeeded
}

func newStockSession(t *testing.T, opts testkit.Options) *stockSession {
	s := &stockSession{session: &session{cluster: start(t, opts)}}
	s.createTopic(topic, 6)
	return s
}

func stockSarama(s *stockSession) sendFunc {
	producer, err := sarama.NewSyncProducer(s.Addrs(), nil)
	testkit.Check(s.t, err)
	s.t.Cleanup(func() { producer.Close() })
	return func(_ string, values []string) error {
		var messages []*sarama.ProducerMessage
		for _, value := range values {
			messages = append(messages, &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(value)})
		}
		return producer.SendMessages(messages)
	}
}

// writeThrough writes during the steps, and then looks for every acknowledged record.
func (s *stockSession) writeThrough(send sendFunc, steps ...func()) {
	var writer sync.WaitGroup
	writing, stop := context.WithCancel(s.t.Context())
	defer writer.Wait()
	defer stop()
	missing, failed := map[string]bool{}, 0
	writer.Go(func() {
		for round := 0; writing.Err() == nil; round++ {
			values := make([]string, 20)
			for i := range values {
				values[i] = fmt.Sprintf("%d-%d", round, i)
			}
			if send("none", values) != nil {
				failed++
				continue
			}
			for _, value := range values {
				missing[value] = true
			}
			s.sends.Add(1)
		}
	})
	s.awaitSends()
	for _, step := range steps {
		step()
	}
	stop()
	writer.Wait()

	acked := len(missing)
	s.t.Logf("%d records were acknowledged, and %d sends failed", acked, failed)
	testkit.Eventually(s.t, func() error { // The last may be yet to commit.
		for _, r := range s.records(topic) {
			delete(missing, string(r.Value))
		}
		if len(missing) > 0 {
			return fmt.Errorf("%d of %d acknowledged records are not in the log", len(missing), acked)
		}
		return nil
	})
}

// awaitSends waits until the producer is in its stride.
func (s *stockSession) awaitSends() {
	want := s.sends.Load() + 10
	testkit.Eventually(s.t, func() error {
		if s.sends.Load() < want {
			return errors.New("the producer's writes do not succeed")
		}
		return nil
	})
}

// moveLeaders restarts each node in turn, gives it back its partitions, and then
// takes the first node's replicas away and returns them.
func (s *stockSession) moveLeaders() {
	for _, n := range s.Nodes {
		testkit.Check(s.t, n.Stop(testkit.Context(s.t)))
		s.bringBack(n)
	}
	for _, replicas := range [][]int32{{2, 3}, {1, 2, 3}} {
		var moves kadm.AlterPartitionAssignmentsReq
		for partition := range int32(3) {
			moves.Assign(topic, partition, replicas)
		}
		testkit.Eventually(s.t, func() error {
			results, err := s.admin.AlterPartitionAssignments(s.t.Context(), moves)
			return errors.Join(err, results.Error())
		})
		testkit.Check(s.t, s.AwaitInSync(testkit.Context(s.t)))
		s.awaitSends()
	}
}

func (s *stockSession) crashEach() {
	for _, n := range s.Nodes {
		n.Kill()
		s.bringBack(n)
	}
}

func (s *stockSession) bringBack(n *testkit.Node) {
	s.awaitSends()
	s.restart(n)
	testkit.Eventually(s.t, func() error {
		_, err := s.admin.ElectLeaders(s.t.Context(), kadm.ElectPreferredReplica, nil)
		return err
	})
	s.awaitSends()
}
