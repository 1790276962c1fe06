package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// forward has the active controller decide a request that is already authorized (KIP-590).
func forward[Resp kmsg.Response](c *call, req kmsg.Request, timeoutMillis int32) (Resp, error) {
	wait := c.timeout(timeoutMillis)
	// Answer a little before the client gives up, so that it learns why.
	ctx, cancel := context.WithTimeout(c.context(), wait-wait/10)
	defer cancel()
	resp, err := c.Controller.Do(ctx, req)
	c.auditForwarded(req, resp, err)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errcode.New(kerr.RequestTimedOut, "No controller answered within %v, so the change may or may not "+
			"have been made. Check that a majority of the controllers, or ZooKeeper, is up: see `tidemark status`.", wait)
	}
	c.chargeMutations(resp)
	typed, _ := resp.(Resp)
	return typed, err
}

// forwardItems serves a request whose field items is a list of independent ones. Those
// that check refuses are answered here, and the rest go to the controller. answersIn
// picks the list from its reply, and fail builds the answer for an item with an error.
func forwardItems[Resp kmsg.Response, Item, Answer any](
	c *call, req kmsg.Request, items *[]Item, timeoutMillis int32,
	check func(Item) error, answersIn func(Resp) []Answer, fail func(Item, error) Answer,
) []Answer {
	var passed []Item
	var refused []Answer
	for _, item := range *items {
		if err := check(item); err != nil {
			refused = append(refused, fail(item, err))
		} else {
			passed = append(passed, item)
		}
	}
	if len(passed) == 0 {
		return refused
	}
	*items = passed
	resp, err := forward[Resp](c, req, timeoutMillis)
	if err == nil {
		return append(answersIn(resp), refused...)
	}
	var answers []Answer
	for _, item := range passed {
		answers = append(answers, fail(item, err))
	}
	return append(answers, refused...)
}

// alterCluster forwards a request that takes the right to alter the cluster.
func alterCluster[Resp kmsg.Response](c *call, req kmsg.Request, timeoutMillis int32) (Resp, error) {
	if err := c.authorize(kmsg.ACLOperationAlter, clusterResource()); err != nil {
		return *new(Resp), err
	}
	return forward[Resp](c, req, timeoutMillis)
}

// forwardIf forwards a request that has no timeout field, unless it was refused.
func forwardIf[Resp kmsg.Response](c *call, refusal error, req kmsg.Request) (resp Resp, err error) {
	if refusal != nil {
		return resp, refusal
	}
	return forward[Resp](c, req, 0)
}
