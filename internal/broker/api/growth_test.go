package api_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// oneBroker returns a client of a broker that has the topics "a" and "b", of so many partitions.
func oneBroker(tb testing.TB, partitions int) *kgo.Client {
	client := testkit.Start(tb, testkit.Options{Program: testkit.InMemory(), Nodes: 1}).Connect(tb)
	for _, name := range []string{"a", "b"} {
		testkit.CreateTopic(tb, kadm.NewClient(client), name, int32(partitions), 1)
	}
	return client
}

func describeLogs(tb testing.TB, client *kgo.Client, topics ...kmsg.DescribeLogDirsRequestTopic) (logs []string) {
	resp, err := (&kmsg.DescribeLogDirsRequest{Topics: topics}).RequestWith(tb.Context(), client.Broker(1))
	testkit.Check(tb, err)
	for _, t := range resp.Dirs[0].Topics {
		for _, p := range t.Partitions {
			logs = append(logs, fmt.Sprint(t.Topic, p.Partition))
		}
	}
	return logs
}

func TestTheLogsThatAreAskedForAreDescribedOnceAndInOrder(t *testing.T) {
	type asked = kmsg.DescribeLogDirsRequestTopic
	got := describeLogs(t, oneBroker(t, 3),
		asked{Topic: "b", Partitions: []int32{2, 0, 2, 3, -1}}, asked{Topic: "c", Partitions: []int32{0}},
		asked{Topic: "a", Partitions: []int32{1}}, asked{Topic: "b", Partitions: []int32{0}})
	if want := []string{"a1", "b0", "b2"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAPatternListsTheTransactionsWhoseWholeIDItMatches(t *testing.T) {
	client := oneBroker(t, 1)
	for _, id := range []string{"app-1", "app-12", "my-app-1"} {
		testkit.Eventually(t, func() error {
			req := kmsg.NewPtrInitProducerIDRequest()
			req.TransactionalID, req.TransactionTimeoutMillis = &id, 60_000
			resp, err := req.RequestWith(t.Context(), client)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(resp.ErrorCode)
		})
	}
	req := kmsg.NewPtrListTransactionsRequest()
	req.TransactionalIDPattern = new("app-.")
	resp, err := req.RequestWith(t.Context(), client)
	testkit.Check(t, err)
	if got := resp.TransactionStates; len(got) != 1 || got[0].TransactionalID != "app-1" {
		t.Errorf("got %+v", got)
	}
}

// Each request is about one thing, on a broker with so many replicas.
func BenchmarkGrowth(b *testing.B) {
	testutil.BenchmarkGrowth(b, "DescribeOneLog", 10_000, func(b *testing.B, n int) {
		client := oneBroker(b, n/2)
		testutil.Benchmark(b, func() { describeLogs(b, client, kmsg.DescribeLogDirsRequestTopic{Topic: "a", Partitions: []int32{0}}) })
	})
}
