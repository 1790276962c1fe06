package quorum

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
)

// A reply gets little time at first, so that a dead connection is soon given
// up, and twice as much after each timeout, so that any snapshot gets through.
const (
	minFollowTimeout = followWait + 3*time.Second
	maxFollowTimeout = 5 * time.Minute
)

// follow keeps a copy of the metadata, and hands it to OnImage.
func (c *Client) follow() {
	timeout := minFollowTimeout
	for {
		to, err := c.awaitController(c.ctx)
		if err != nil {
			return
		}
		l := c.dial(to.address)
		image := c.applied // Only that is known to be of this controller's history.
		for err == nil {
			ctx, cancel := context.WithTimeout(to.ctx, timeout)
			var reply followReply
			reply, err = call(ctx, l, apikey.FollowMetadata, (*Server).serveFollow, followRequest{c.o.Registration.ID, image.Position, c.seen()})
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				timeout = min(2*timeout, maxFollowTimeout)
			}
			cancel()
			if err == nil {
				timeout, image = minFollowTimeout, c.advance(image, reply)
				err = to.ctx.Err()
			}
		}
		l.close()
		// A request is always waiting here, so this is the first to notice that
		// the controller has died or been deposed.
		to.cancel(err)
	}
}

// advance applies a reply to the image that was asked from.
func (c *Client) advance(old *metadata.Image, reply followReply) *metadata.Image {
	c.setControllers(reply.Controllers)
	if reply.Position == old.Position {
		return old
	}
	records, err := metadata.Decode(reply.Records)
	if err != nil {
		c.fail(fmt.Errorf("the controller's metadata cannot be read: %w", err))
		return old
	}
	base := old
	if reply.Snapshot {
		base = metadata.Empty()
	}
	image, delta := base.Apply(records)
	image = image.At(reply.Position, reply.Controller)

	self := image.Broker(c.o.Registration.ID)
	if self == nil || self.Incarnation != c.o.Registration.Incarnation {
		notify(c.wake) // The heartbeat will find that it has to register again.
		return image
	}
	c.update(func() { c.epoch = max(c.epoch, self.Epoch) })
	if base != c.applied { // Only this goroutine writes it.
		delta = metadata.Diff(c.applied, image)
	}
	if err := c.admit(image, delta); err != nil {
		c.fail(err)
		return old
	}
	c.o.OnImage(image, delta)
	c.lease.noteApplied(image.Position)
	c.saveCopy(image, delta, reply)
	c.update(func() { c.applied = image })
	if self.Fenced {
		notify(c.wake)
	}
	return image
}
