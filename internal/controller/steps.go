package controller

import (
	"iter"
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Stepper lets a long admin request be decided in steps, so that no election waits for
// all of it. A step ends between two of the request's items.
type Stepper interface {
	// Due reports whether a step that has written so many records should end.
	Due(records int) bool
	// Commit commits a step, and returns the metadata to go on from. Meanwhile it may have
	// the controller handle other events, but no other operator's request: what those
	// change stays as the request first saw it. An error ends the request.
	Commit(step Result) (*metadata.Image, error)
	// CommitDuring is Commit, but runs compute on another goroutine, and has the
	// controller handle other events until that has returned.
	CommitDuring(step Result, compute func()) (*metadata.Image, error)
}

// maxAttempts bounds how often changes of the brokers can make aside start over.
const maxAttempts = 3

// aside runs compute, which places so many partitions, and ends the step for it if they are
// many. compute may only read the decision. It runs again if a broker's state changes
// meanwhile, so its result fits the brokers as they are on return.
func (d *decision) aside(partitions int, compute func() error) (err error) {
	for attempt := 0; d.stepper != nil && partitions > MaxGroup && attempt < maxAttempts; attempt++ {
		before := d.image()
		image, stepErr := d.stepper.CommitDuring(d.result, func() { err = compute() })
		d.result, d.records, d.stepErr = Result{}, 0, stepErr
		if stepErr != nil {
			return stepErr
		}
		if d.applied = image; slices.Equal(activeIDs(before), activeIDs(image)) {
			return err
		}
	}
	return compute()
}

func activeIDs(image *metadata.Image) (ids []int32) {
	for b := range image.Brokers() {
		if b.Active() {
			ids = append(ids, b.ID)
		}
	}
	return ids
}

// nextItem ends the step if that is due, and reports whether the request goes on.
// Brokers and partitions that were read before it may be out of date afterwards.
func (d *decision) nextItem() bool {
	if d.stepper != nil && d.stepErr == nil && d.stepper.Due(d.records) {
		var image *metadata.Image
		if image, d.stepErr = d.stepper.Commit(d.result); d.stepErr == nil {
			d.applied, d.pending = image, nil
		}
		d.result, d.records = Result{}, 0
	}
	return d.stepErr == nil
}

// inSteps yields a request's items, between any two of which a step may end.
func inSteps[T any](d *decision, items []T) iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		for i, item := range items {
			if !d.nextItem() || !yield(i, item) {
				return
			}
		}
	}
}
