package quorum

import (
	"fmt"
	"time"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// maxStepTime is how long the controller goes on deciding before it looks for dead brokers.
const maxStepTime = 15 * time.Millisecond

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
	limits     SizeLimited     // Or nil.
	image      *metadata.Image // See current.
	unapplied  [][]metadata.Record
	groups     [][]metadata.Record
	records    int
	notes      []controller.Note
	answers    []func(metadata.Position)
	started    time.Time
	// interrupt commits the batch, serves the brokers, and starts the batch afresh. It may be nil.
	interrupt func(*batch) error
}

func (b *batch) handle(e controller.Event) (any, error) {
	steps := &stepper{batch: b, started: time.Now()}
	result := b.controller.HandleInSteps(b.current(), e, steps.started, steps)
	_, requested := e.(controller.Admin)
	_, takenBack := e.(controller.TakeBack)
	if err := b.include(result, requested || takenBack); err != nil {
		return nil, steps.explain(err)
	}
	return result.Reply, result.Err
}

// current returns the metadata as the batch's decisions leave it. The last decision,
// which may be a large one, is applied only by the store.
func (b *batch) current() *metadata.Image {
	for _, group := range b.unapplied {
		b.image, _ = b.image.Apply(group)
	}
	b.unapplied = nil
	return b.image
}

// include adds a decision. One that is refusable is left out if the store cannot hold it.
func (b *batch) include(result controller.Result, refusable bool) error {
	if refusable && b.limits != nil {
		image := b.current()
		for _, group := range result.Groups {
			image, _ = image.Apply(group)
			if err := b.limits.Admit(image, group); err != nil {
				return err
			}
		}
		b.image = image
	} else {
		b.unapplied = append(b.unapplied, result.Groups...)
	}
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
	return nil
}

// hasRoom reports whether the batch should take another task.
func (b *batch) hasRoom() bool {
	return b.records < controller.MaxGroup && time.Since(b.started) < maxStepTime
}

// fill adds the tasks that are queued, while there is room.
func (b *batch) fill(queue chan task) {
	for queued := len(queue); queued > 0 && len(queue) > 0 && b.hasRoom(); queued-- {
		b.add(<-queue)
	}
}

// stepper interrupts a batch between the steps of one long request.
type stepper struct {
	batch     *batch
	started   time.Time // of the step
	committed bool      // some records of the request
}

func (s *stepper) Due(records int) bool {
	return s.batch.interrupt != nil && (records >= controller.MaxGroup || time.Since(s.started) >= maxStepTime)
}

func (s *stepper) Commit(step controller.Result) (*metadata.Image, error) {
	if err := s.batch.include(step, true); err != nil {
		return nil, s.explain(err)
	}
	err := s.batch.interrupt(s.batch)
	s.started, s.committed = time.Now(), s.committed || len(step.Groups) > 0
	return s.batch.current(), err
}

func (s *stepper) CommitDuring(step controller.Result, compute func()) (*metadata.Image, error) {
	if s.batch.interrupt == nil {
		compute()
		err := s.batch.include(step, true)
		return s.batch.current(), err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		compute()
	}()
	defer func() { <-done }()
	image, err := s.Commit(step)
	for finished := false; err == nil && !finished; {
		select {
		case <-done:
			finished = true
		case <-time.After(maxStepTime):
		}
		image, err = s.Commit(controller.Result{})
	}
	return image, err
}

// explain adds to the store's refusal that it is not of the whole request.
func (s *stepper) explain(refusal error) error {
	if !s.committed {
		return refusal
	}
	return fmt.Errorf("the first part of the request has been carried out, and the rest refused: %w", refusal)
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
