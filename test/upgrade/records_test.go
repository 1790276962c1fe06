//go:build upgrade

package upgrade

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// read returns a topic's committed records, up to its last stable offsets.
func (c *cluster) read(topic string) map[place]string {
	c.t.Helper()
	var ends kadm.ListedOffsets
	c.eventually(func(ctx context.Context) (err error) {
		ends, err = c.admin.ListCommittedOffsets(ctx, topic)
		return errors.Join(err, ends.Error())
	})
	left := maps.Clone(ends[topic])
	maps.DeleteFunc(left, func(_ int32, end kadm.ListedOffset) bool { return end.Offset == 0 })
	consumer := c.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer consumer.Close()
	records := map[place]string{}
	for ctx := testkit.Context(c.t); len(left) > 0; {
		fetches := consumer.PollFetches(ctx)
		testkit.Check(c.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				records[placeOf(r)] = textOf(r)
			}
			if r.Offset+1 >= left[r.Partition].Offset {
				delete(left, r.Partition)
			}
		}
	}
	return records
}

// same fails unless both have the same records at the same offsets.
func (c *cluster) same(what string, got, want map[place]string) {
	c.t.Helper()
	for _, records := range []map[place]string{want, got} {
		for at := range records {
			if got[at] != want[at] {
				c.t.Fatalf("%s: %v holds %q, not %q; %d records, of %d", what, at, got[at], want[at], len(got), len(want))
			}
		}
	}
}

// check compares all that the stopped load was told with what the leaders hold.
func (l *load) check() {
	l.t.Helper()
	l.same("the plain topic", l.read("plain"), l.acked["plain"])
	for _, group := range groups {
		l.same("group "+group, l.consumed[group], l.acked["plain"])
	}
	l.checkCompacted()
	l.checkTransactions()
	l.eventually(l.checkGroupOffsets)
}

// checkCompacted wants each key's last record, and of the others only what was written.
func (l *load) checkCompacted() {
	l.t.Helper()
	got, acked := l.read("compacted"), l.acked["compacted"]
	last, want := map[string]place{}, map[place]string{}
	for at, text := range acked {
		if key, _, _ := strings.Cut(text, "="); at.offset >= last[key].offset {
			last[key] = at
		}
		if got[at] != "" {
			want[at] = text
		}
	}
	for _, at := range last {
		want[at] = acked[at]
	}
	l.same("the compacted topic", got, want)
}

// checkTransactions wants all of those that committed, none of those that did not,
// and all or none of those whose commit got no answer.
func (l *load) checkTransactions() {
	l.t.Helper()
	got, want := l.read("payments"), map[place]string{}
	for _, txn := range l.transactions {
		visible := txn.settled
		for at := range txn.records {
			visible = visible || got[at] != ""
		}
		if txn.commit && visible {
			maps.Copy(want, txn.records)
		}
	}
	l.same("the transactions", got, want)
}

// awaitCompaction returns once the cleaner has left gaps in the compacted topic.
func (l *load) awaitCompaction() {
	l.t.Helper()
	l.eventually(func(context.Context) error {
		if l.read("compacted")[place{topic: "compacted"}] != "" {
			return errors.New("the first record has not been compacted away")
		}
		return nil
	})
}
