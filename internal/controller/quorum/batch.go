package quorum

import (
	"time"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// task is a request that waits for the deciding goroutine.
type task struct {
	decide func(*batch) (reply any, err error)
	done   func(outcome)
}

type outcome struct {
	reply    any
	err      error
	position metadata.Position
}

// batch gathers decisions for a group commit. Each sees those before it, and none is
// answered or logged until all are committed.
type batch struct {
	controller *controller.Controller
	limits     SizeLimited // Or nil.
	image      *metadata.Image
	groups     [][]metadata.Record
	records    int
	notes      []controller.Note
	answers    []func(metadata.Position)
}

func (b *batch) handle(e controller.Event) (any, error) {
	result := b.controller.Handle(b.image, e, time.Now())
	_, requested := e.(controller.Admin)
	_, takenBack := e.(controller.TakeBack)
	image := b.image
	for _, group := range result.Groups {
		image, _ = image.Apply(group)
		if (requested || takenBack) && b.limits != nil {
			if err := b.limits.Admit(image, group); err != nil {
				return nil, err
			}
		}
	}
	b.image = image
	for _, group := range result.Groups {
		b.records += len(group)
		// Small groups share a commit.
		if last := len(b.groups) - 1; last >= 0 && len(b.groups[last])+len(group) <= controller.MaxGroup {
			b.groups[last] = append(b.groups[last], group...)
		} else if len(group) > 0 {
			b.groups = append(b.groups, group[:len(group):len(group)])
		}
	}
	b.notes = append(b.notes, result.Notes...)
	return result.Reply, result.Err
}

func (b *batch) add(t task) {
	reply, err := t.decide(b)
	b.answers = append(b.answers, func(at metadata.Position) { t.done(outcome{reply, err, at}) })
}

func handling(e controller.Event) func(*batch) (any, error) {
	return func(b *batch) (any, error) { return b.handle(e) }
}

func (e StoreEvent) task() *task {
	if e.Event == nil {
		return nil
	}
	return &task{decide: handling(e.Event), done: func(o outcome) {
		if e.Done != nil {
			e.Done(o.reply, o.err)
		}
	}}
}
