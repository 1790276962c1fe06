package quorum

import (
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

var errOverridden = errors.New("the cluster's metadata was recovered without changes that this broker has acted on: " +
	"start it again, and it will set aside the logs that no longer fit")

// Copy is a broker's durable copy of the metadata. No method may wait for a disk.
type Copy interface {
	// Image returns the last that was given to it, in this process or an earlier one.
	Image() *metadata.Image
	// Append takes an image, and the encoded records that led to it from the last.
	Append(image *metadata.Image, records []byte)
	// Replace takes an image that came another way.
	Replace(image *metadata.Image)
}

// seen returns the newest metadata that this broker has acted on. It follows no
// controller that lacks any of it.
func (c *Client) seen() metadata.Version {
	if c.o.Copy != nil {
		return c.o.Copy.Image().Version()
	}
	c.Lock()
	defer c.Unlock()
	return c.applied.Version()
}

// saveCopy hands an applied image to the Copy: as records if it came from records, else
// whole.
func (c *Client) saveCopy(image *metadata.Image, delta *metadata.Delta, reply followReply) {
	switch {
	case c.o.Copy == nil:
	case delta.Compared || reply.Snapshot:
		c.o.Copy.Replace(image)
	default:
		c.o.Copy.Append(image, reply.Records)
	}
}

// admit decides whether the broker may act on an image.
func (c *Client) admit(image *metadata.Image, delta *metadata.Delta) error {
	switch seen := c.seen(); image.RelationTo(seen) {
	case metadata.Lacks: // A controller of an earlier release does not check.
		return errStale(image.ControllerID, image.Position, seen.Position)
	case metadata.Overrides:
		if c.applied.ClusterID != "" {
			return errOverridden
		}
		delta.Overridden = true
	case metadata.Includes:
	}
	return nil
}

func errStale(controller int32, has, seen metadata.Position) error {
	return fmt.Errorf("the metadata of controller %d (epoch %d, change %d) lacks what this broker has already seen (epoch %d, change %d), "+
		"as after a restore from a backup or the loss of a disk: put the newest metadata back, or run `tidemark controllers recover`",
		controller, has.ControllerEpoch, has.Sequence, seen.ControllerEpoch, seen.Sequence)
}

// staleness tracks for how long one controller has lacked what this broker has seen.
// That is normal for a moment, until a deposed controller notices and resigns.
type staleness struct {
	since    time.Time
	reported bool
}

// reportStale logs why the broker refuses a controller, once that has lasted searchWarning.
func (c *Client) reportStale(s *staleness, reply locateReply) {
	switch {
	case reply.Stale == nil:
		*s = staleness{}
	case s.since.IsZero():
		s.since = time.Now()
	case !s.reported && time.Since(s.since) > searchWarning:
		s.reported = true
		err := errStale(reply.Node, *reply.Stale, c.seen().Position)
		c.update(func() { c.refusal = err })
		c.o.Logger.Error(fmt.Sprintf("Broker %d refuses older metadata, and has deleted nothing: %v.", c.o.Registration.ID, err),
			event.Controller.Attr(), "broker", c.o.Registration.ID)
	}
}
