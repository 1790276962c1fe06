package controller

import (
	"iter"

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
