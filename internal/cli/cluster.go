package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/ops"
)

// cluster is an open connection. Close it.
type cluster struct {
	*kgo.Client
	admin   *kadm.Client
	ops     *ops.Client
	timeout time.Duration // for the timeout fields of requests

	home     atomic.Pointer[kgo.Broker] // the broker that answered first
	versions *kversion.Versions         // what it serves
}

func (c *cluster) timeoutMillis() int32 { return int32(c.timeout.Milliseconds()) }

func (c *cluster) serves(key kmsg.Key) bool { return c.versions.HasKey(key.Int16()) }

// anyBroker takes the requests that any broker can answer or pass on.
func (c *cluster) anyBroker() kmsg.Requestor { return homeFirst{c} }

// homeFirst prefers the broker that is known to answer, so that a frozen one
// costs nothing and a command sees its own changes.
type homeFirst struct{ *cluster }

func (h homeFirst) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	// Only Kafka on ZooKeeper, which lacks DescribeQuorum, does not pass requests on to its controller.
	if _, forController := req.(kmsg.AdminRequest); forController && !h.serves(kmsg.DescribeQuorum) {
		return h.Client.Request(ctx, req)
	}
	resp, err := h.home.Load().Request(ctx, req)
	if err != nil && ctx.Err() == nil {
		if home, _, _ := firstToAnswer(ctx, slices.Concat(h.SeedBrokers(), h.DiscoveredBrokers())); home != nil {
			h.home.Store(home)
			resp, err = home.Request(ctx, req)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kmsg.NameForKey(req.Key()), err)
	}
	return resp, nil
}

func refusal(code int16, message *string) error { return ops.Refusal(code, message) }

// explained is refusal for an error that the client library has decoded.
func explained(err error) error {
	if typed, ok := errors.AsType[*kerr.Error](err); ok {
		return refusal(typed.Code, nil)
	}
	return err
}
