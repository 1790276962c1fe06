//go:build interop

package interop

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

const deadLetters = "dlq." + topic

// queue is a share group's time with one cluster. Its worker rejects each value that ends in
// "reject", releases once each that ends in "release", and reports the values that it accepts.
type queue struct {
	*session
	rejected int
}

func TestShareConsumersLoseNothingWhenBrokersDie(t *testing.T) {
	for name, work := range map[string]func(*session) sendFunc{
		"java":            func(s *session) sendFunc { return s.java("share", []string{"test", "kafka", "pom.xml"}) },
		"confluent-kafka": pythonClient("use_share.py"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			q := startQueue(t)
			work(q.session)
			q.flow()
			for _, victim := range []func() *testkit.Node{
				func() *testkit.Node { return q.leader(topic) },
				q.coordinator,
				func() *testkit.Node { return q.leader("__share_group_state") }, // the share coordinator
			} {
				n := victim()
				t.Logf("killing node %d", n.ID)
				for time.AfterFunc(20*time.Millisecond, n.Kill); n.Running(); {
					q.write()
				}
				q.flow()
				q.restart(n)
			}
			q.checkDeadLetters()
		})
	}
}

func startQueue(t *testing.T) *queue {
	c := start(t, testkit.Options{Properties: map[string]string{
		"offsets.topic.num.partitions": "1", "share.coordinator.state.topic.num.partitions": "1",
	}})
	c.createTopic(topic, 3)
	c.createTopic(deadLetters, 1)
	admin := &ops.Client{Any: c.direct}
	testkit.Check(t, admin.AlterConfigs(testkit.Context(t), ops.Edits{
		{Type: kmsg.ConfigResourceTypeTopic, Name: deadLetters}: {"errors.deadletterqueue.group.enable": new("true")},
		ops.GroupResource(topic): {
			"share.auto.offset.reset":                   new("earliest"),
			"errors.deadletterqueue.topic.name":         new(deadLetters),
			"errors.deadletterqueue.copy.record.enable": new("true"),
		},
	}))
	return &queue{session: &session{cluster: c, acked: map[string]string{}, read: map[string]bool{}}}
}

func (q *queue) write() {
	var records []*kgo.Record
	for i := range 30 {
		value := fmt.Appendf(nil, "%d-%s", len(q.acked)+q.rejected, []string{"accept", "release", "reject"}[i%3])
		if records = append(records, &kgo.Record{Topic: topic, Key: value, Value: value}); i%3 == 2 {
			q.rejected++
		} else {
			q.acked[string(value)] = ""
		}
	}
	testkit.Check(q.t, q.direct.ProduceSync(testkit.Context(q.t), records...).FirstErr())
}

// flow writes, and waits until the worker has accepted all that it should and the group has no backlog.
func (q *queue) flow() {
	q.write()
	q.awaitRead()
	testkit.Eventually(q.t, func() error {
		described, err := q.admin.DescribeShareGroupOffsets(q.t.Context(), topic)
		var finished int64
		described[topic].Offsets.Each(func(o kadm.ShareOffset) { finished += o.StartOffset })
		if size := q.size(topic); finished != size {
			return errors.Join(fmt.Errorf("the group has finished %d of %d records", finished, size), err, described.Error())
		}
		return nil
	})
}

// checkDeadLetters allows for a letter that a new leader wrote again.
func (q *queue) checkDeadLetters() {
	letters := map[string]bool{}
	for _, r := range q.records(deadLetters) {
		if letters[string(r.Value)] = true; !strings.HasSuffix(string(r.Value), "reject") {
			q.t.Errorf("%q has a dead letter", r.Value)
		}
	}
	if len(letters) != q.rejected {
		q.t.Errorf("%d of %d rejected records have a dead letter", len(letters), q.rejected)
	}
}
