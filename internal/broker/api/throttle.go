package api

import (
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// A client over a quota is answered at once, and told how long to wait. Its
// connection is muted for that long, in case it does not wait (KIP-219).

// charge counts an amount against one of the client's quotas. Only the
// connection's goroutine may call it, and only before the reply is under way.
func (c *call) charge(quota auth.Quota, amount float64) {
	if !c.metered {
		return
	}
	delay := c.Guard.Quotas.Charge(quota, &c.session.peer.Identity, c.req.ClientID, amount)
	if quota == auth.RequestTime {
		delay = min(delay, c.config.Security.QuotaWindow) // A pause of the node must not throttle a client for long.
	}
	if delay > c.throttle {
		c.throttle = delay
		c.req.Conn.Mute(delay)
		c.session.counted.Throttle(delay)
	}
}

// serveMetered serves a client's request under its quotas. The time that a
// request takes is known only after its reply, so it is charged with the next one.
func (c *call) serveMetered(r *route) {
	if c.metered = !r.beforeJoin && r.key < wire.FirstPrivateKey && c.Guard.Quotas.Active(); !c.metered {
		r.serve(c)
		return
	}
	const percentsPerSecond = 100
	c.charge(auth.RequestTime, c.session.lastRequestTime.Seconds()*percentsPerSecond)
	if r.key == kmsg.Produce.Int16() {
		c.charge(auth.ProducedBytes, float64(c.req.Size()))
	}
	began := time.Now()
	r.serve(c)
	c.stopClock()
	c.session.lastRequestTime = c.stopped.Load().Sub(began)
}

// stopClock ends the time that counts as work. A handler that waits is not
// charged for the wait, nor for what it does afterwards.
func (c *call) stopClock() {
	if c.metered {
		c.stopped.CompareAndSwap(nil, new(time.Now()))
	}
}

func (c *call) throttleMillis() int32 { return int32(c.throttle.Milliseconds()) }

// fetchAllowance keeps one reply from taking a consumer so far over its quota that
// it would time out.
func (c *call) fetchAllowance() int {
	if c.metered {
		if burst, ok := c.Guard.Quotas.Burst(auth.FetchedBytes, &c.session.peer.Identity, c.req.ClientID); ok {
			return int(min(burst, math.MaxInt32))
		}
	}
	return math.MaxInt32
}

// chargeMutations counts the partitions that a forwarded request made or removed.
func (c *call) chargeMutations(resp kmsg.Response) {
	if !c.metered {
		return
	}
	before, after, partitions := c.image, c.Image(), int32(0)
	count := func(topic string, code int16) {
		if change := partitionsIn(after, topic) - partitionsIn(before, topic); code == 0 {
			partitions += max(change, -change)
		}
	}
	switch resp := resp.(type) {
	case *kmsg.CreateTopicsResponse:
		for _, t := range resp.Topics {
			count(t.Topic, t.ErrorCode)
		}
	case *kmsg.CreatePartitionsResponse:
		for _, t := range resp.Topics {
			count(t.Topic, t.ErrorCode)
		}
	case *kmsg.DeleteTopicsResponse:
		for _, t := range resp.Topics {
			if t.Topic != nil {
				count(*t.Topic, t.ErrorCode)
			}
		}
	}
	if partitions > 0 {
		c.charge(auth.Mutations, float64(partitions))
	}
}

func partitionsIn(image *metadata.Image, topic string) int32 {
	if t := image.Topic(topic); t != nil {
		return t.NumPartitions()
	}
	return 0
}

// meterConnection slows an address that connects too often. As in Kafka, a
// connection that would have to wait over a second is closed instead.
func (c *call) meterConnection() error {
	quotas, id := c.Guard.Quotas, &c.session.peer.Identity
	if c.session.toController {
		return nil
	}
	delay := quotas.Charge(auth.Connections, id, "", 1)
	if delay > time.Second {
		quotas.Charge(auth.Connections, id, "", -1)
		return errors.New("its address connects more often than its connection_creation_rate allows")
	}
	if delay > 0 {
		_ = wait.Sleep(c.context(), delay) // or until the client goes
	}
	return nil
}
