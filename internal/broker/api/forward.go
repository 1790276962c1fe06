package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// forward has the active controller decide a request that is already authorized.
func forward[Resp kmsg.Response](c *call, req kmsg.Request, timeoutMillis int32) (Resp, error) {
	wait := c.patience(timeoutMillis)
	// Answer a little before the client gives up, so that it learns why.
	ctx, cancel := context.WithTimeout(c.context(), wait-wait/10)
	defer cancel()
	resp, err := c.Controller.Do(ctx, req)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errcode.New(kerr.RequestTimedOut, "No controller answered within %v, so the change may or may not "+
			"have been made. Check that a majority of the controllers, or ZooKeeper, is up: see `tidemark status`.", wait)
	}
	c.chargeMutations(resp)
	typed, _ := resp.(Resp)
	return typed, err
}

// forwardItems serves a request that is a list of independent items. Those that
// vet refuses are answered here, and the rest go to the controller through
// send. fail builds the answer for an item that got an error.
func forwardItems[Item, Answer any](
	items []Item, vet func(Item) error, send func([]Item) ([]Answer, error), fail func(Item, error) Answer,
) []Answer {
	var passed []Item
	var refused []Answer
	for _, item := range items {
		if err := vet(item); err != nil {
			refused = append(refused, fail(item, err))
		} else {
			passed = append(passed, item)
		}
	}
	if len(passed) == 0 {
		return refused
	}
	answers, err := send(passed)
	if err != nil {
		for _, item := range passed {
			answers = append(answers, fail(item, err))
		}
	}
	return append(answers, refused...)
}
