package mirror

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// checksAtOnce bounds the partitions whose last records are being read.
const checksAtOnce = 16

// checkDivergence finds copies with records that the source has lost in an unclean
// election, and has since replaced with others. It looks at a partition once for each
// leader epoch of the source: a fetch in any other epoch is refused.
func (r *run) checkDivergence(ctx context.Context) error {
	partitions := r.partitions()
	errs := make([]error, len(partitions))
	var checks errgroup.Group
	checks.SetLimit(checksAtOnce)
	for i, p := range partitions {
		if epoch := p.topic.source.Partitions[p.index].LeaderEpoch; p.known() && (p.checkedEpoch == nil || *p.checkedEpoch != epoch) {
			checks.Go(func() error {
				if errs[i] = r.compareLastRecord(ctx, p); errs[i] == nil {
					p.checkedEpoch = &epoch
				} else {
					p.located = false // Nothing is copied to it in this round.
				}
				return nil
			})
		}
	}
	return errors.Join(append(errs, checks.Wait())...)
}

// compareLastRecord can tell nothing if either side has deleted or compacted that record.
func (r *run) compareLastRecord(ctx context.Context, p *partition) error {
	last := p.at.End - 1
	if last < max(p.start, p.at.Start) {
		return nil
	}
	ours, oursErr := recordAt(ctx, r.To, p.topic.target, p.index, last)
	theirs, theirsErr := recordAt(ctx, r.From, p.topic.source, p.index, last)
	if err := cmp.Or(oursErr, theirsErr); err != nil || ours == nil || theirs == nil || sameRecord(ours, theirs) {
		return wrap("compare the last record of "+p.String(), err, "")
	}
	return permanent("the source's %s holds another record at offset %d than its copy, so it has lost records: "+
		"delete the topic on the target, and mirror it again", p, last)
}

// sameRecord leaves out a marker's value, which holds an epoch of the source's coordinator.
func sameRecord(a, b *kgo.Record) bool {
	return a.Timestamp.Equal(b.Timestamp) && bytes.Equal(a.Key, b.Key) && (a.Attrs.IsControl() || bytes.Equal(a.Value, b.Value))
}

// recordAt returns the record or marker at an offset, committed or not, or nil.
func recordAt(ctx context.Context, cl *ops.Client, t kadm.TopicDetail, index int32, offset int64) (*kgo.Record, error) {
	part, err := fetchPartition(ctx, cl, t, index, offset, readUncommitted, 1) // A broker sends the first batch whole.
	if err != nil {
		return nil, err
	}
	got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset: offset, KeepControlRecords: true, Topic: t.Topic, Partition: index,
	}, part, kgo.DefaultDecompressor(), nil)
	if len(got.Records) == 0 || got.Records[0].Offset != offset {
		return nil, got.Err
	}
	return got.Records[0], nil
}
