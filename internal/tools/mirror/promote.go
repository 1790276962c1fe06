package mirror

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
)

// Promotion is what Promote has done.
type Promotion struct {
	Topics []string `json:"topics"`
	// Aborted are the transactions whose outcomes had not been copied.
	Aborted []AbortedTransaction `json:"aborted"`
}

// AbortedTransaction is one partition's part of a transaction.
type AbortedTransaction struct {
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	FirstOffset int64  `json:"firstOffset"`
}

// Promote opens the selected copies to producers as they are, without their source, once
// confirm has agreed to their names. A run that still copies them can add nothing
// afterwards. It may be repeated, which finishes one that was interrupted.
func Promote(ctx context.Context, opts Options, confirm func(topics []string) error) (Promotion, error) {
	r := newRun(opts)
	defer r.close()
	done := Promotion{Aborted: []AbortedTransaction{}}
	if err := r.checkTarget(ctx); err != nil {
		return done, err
	}
	if err := r.retry(ctx, once(r.findCopies)); err != nil {
		return done, err
	}
	done.Topics = names(r.where(func(*topic) bool { return true }))
	if err := confirm(done.Topics); err != nil {
		return done, err
	}
	r.Topics, r.Include = done.Topics, nil
	err := r.retry(ctx, once(func(ctx context.Context) error {
		if err := r.findCopies(ctx); err != nil {
			return err
		}
		if err := errors.Join(r.advance(ctx, config.MirrorClaimed, config.MirrorDone), r.advance(ctx, config.MirrorCopying, config.MirrorDone)); err != nil {
			return err
		}
		// Once every leader has heard, no transaction can be imported any more.
		if err := r.probe(ctx, partitionsOf(r.inStage(config.MirrorDone))); err != nil {
			return err
		}
		return r.abortImported(ctx, &done)
	}))
	return done, err
}

// findCopies fills r.topics from the target alone.
func (r *run) findCopies(ctx context.Context) error {
	target, err := r.to.Metadata(ctx)
	if err != nil {
		return wrap("list the target's topics", err, "")
	}
	r.setBrokers(target)
	var selected []string
	for name, detail := range target.Topics {
		if !detail.IsInternal && r.selects(name) {
			selected = append(selected, name)
		}
	}
	settings, err := r.To.TopicSettings(ctx, selected)
	if err != nil {
		return wrap("read the target's settings", err, "")
	}
	clear(r.topics)
	for _, name := range selected {
		text, _ := setting(settings[name], config.MirrorKey)
		if state, _ := config.ParseMirror(text.MaybeValue()); state.Stage != "" { // It was checked when it was set.
			r.topics[name] = &topic{name: name, state: state, source: target.Topics[name], target: target.Topics[name]}
			r.topics[name].listPartitions()
		}
	}
	for _, name := range r.Topics {
		if r.topics[name] == nil {
			return permanent("the target has no mirrored topic %q", name)
		}
	}
	if len(r.topics) == 0 {
		return permanent("the target has no mirrored topic to promote")
	}
	return nil
}

// abortImported ends the transactions that the source's producers left open. Nothing else
// would, and they hold back every consumer that reads only what is committed.
func (r *run) abortImported(ctx context.Context, done *Promotion) error {
	var open kadm.TopicsSet
	for _, p := range partitionsOf(r.inStage(config.MirrorDone)) {
		if p.at.Stable < p.at.End {
			open.Add(p.topic.name, p.index)
		}
	}
	if len(open) == 0 {
		return nil
	}
	described, err := r.to.DescribeProducers(ctx, open)
	described.EachPartition(func(p kadm.DescribedProducersPartition) { err = cmp.Or(err, p.Err) })
	for _, p := range described.SortedProducers() {
		imported := apikey.ProducerIDRange{First: r.topics[p.Topic].state.FirstProducerID}.Map(p.ProducerID) == p.ProducerID
		if err != nil || p.CurrentTxnStartOffset < 0 || !imported {
			continue
		}
		marker := kadm.TxnMarkers{ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, CoordinatorEpoch: max(0, p.CoordinatorEpoch)}
		marker.Topics.Add(p.Topic, p.Partition)
		var written kadm.TxnMarkersResponses
		written, err = r.to.WriteTxnMarkers(ctx, marker)
		written.EachPartition(func(p kadm.TxnMarkersPartitionResponse) { err = cmp.Or(err, p.Err) })
		if err == nil {
			done.Aborted = append(done.Aborted, AbortedTransaction{p.Topic, p.Partition, p.CurrentTxnStartOffset})
		}
	}
	return wrap("abort the source's open transactions", err, "")
}
