package scenarios

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// beginCompacting has a topic "table" that forgets all that it may, at once.
// Broker 1 leads it, and 3 is next in line.
func beginCompacting(t *testing.T) (*scenario, *kgo.Client) {
	config := coordinated()
	config.Settings["log.cleaner.backoff.ms"] = "10"
	s := begin(t, config)
	s.create("table", []int32{1, 3, 2}, "cleanup.policy=compact", "delete.retention.ms=1", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	return s, s.client()
}

func (s *scenario) set(client *kgo.Client, key string, value []byte) {
	s.t.Helper()
	testkit.Check(s.t, client.ProduceSync(s.ctx, &kgo.Record{Topic: "table", Key: []byte(key), Value: value}).FirstErr())
}

// churnUntilGone overwrites one key, so that compaction has work, until none of
// the brokers' copies holds the text.
func (s *scenario) churnUntilGone(client *kgo.Client, text string, brokers ...int32) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		s.set(client, "churn", []byte("."))
		for _, id := range brokers {
			if log, err := logBytes(s.Dir(id), "table-0"); err != nil || len(log) == 0 || bytes.Contains(log, []byte(text)) {
				return errors.Join(fmt.Errorf("broker %d may still have %q", id, text), err)
			}
		}
		return nil
	})
}

// compactThrice is enough for Kafka's rule to drop every tombstone and marker.
func (s *scenario) compactThrice(client *kgo.Client, brokers ...int32) {
	s.t.Helper()
	for _, value := range numbered("round", 3) {
		s.set(client, "churn", []byte(value))
		s.churnUntilGone(client, value, brokers...)
	}
}

func TestAReplicaThatWasLongAwayBringsNoDeletedKeyBack(t *testing.T) {
	s, client := beginCompacting(t)
	s.set(client, "doomed", []byte("old value"))
	s.awaitIdentical("table", 1, 2, 3)
	s.Kill(3)
	s.set(client, "doomed", nil)
	s.compactThrice(client, 1, 2)
	if s.logged(1, "table", "old value") || !s.logged(3, "table", "old value") {
		t.Fatal("only the absent broker should have the old value")
	}

	s.Restart(3)
	s.churnUntilGone(client, "doomed", 1, 2, 3) // the tombstone too, now that all have it
}

func TestAReplicaThatWasLongAwayServesOnlyWhatWasCommitted(t *testing.T) {
	s, client := beginCompacting(t)
	open := func(producer *kgo.Client, value string) {
		testkit.Check(s.t, producer.BeginTransaction())
		s.set(producer, value, []byte(value))
	}
	a := s.client(kgo.TransactionalID("a"), kgo.TransactionTimeout(scenarioTimeout))
	b := s.client(kgo.TransactionalID("b"), kgo.TransactionTimeout(scenarioTimeout))
	open(a, "aborted early")
	open(b, "committed early")
	s.awaitIdentical("table", 1, 2, 3)
	s.Kill(3)
	testkit.Check(s.t, errors.Join(a.EndTransaction(s.ctx, kgo.TryAbort), b.EndTransaction(s.ctx, kgo.TryCommit)))
	// Should broker 3 miss those markers, these would end the early transactions the other way.
	open(a, "committed late")
	open(b, "aborted late")
	testkit.Check(s.t, errors.Join(a.EndTransaction(s.ctx, kgo.TryCommit), b.EndTransaction(s.ctx, kgo.TryAbort)))
	s.compactThrice(client, 1, 2)

	s.Restart(3)
	s.awaitISR(1, "table", 1, 2, 3)
	s.set(client, "last", []byte("last"))
	s.Stop(1)
	s.awaitLeader(3, "table", 3)
	consumer := s.client(kgo.ConsumeTopics("table"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	var got []string
	for !slices.Contains(got, "last") && s.ctx.Err() == nil {
		consumer.PollFetches(s.ctx).EachRecord(func(r *kgo.Record) {
			if string(r.Key) != "churn" {
				got = append(got, string(r.Value))
			}
		})
	}
	testkit.Check(s.t, differs("committed", got, "committed early", "committed late", "last"))
}
