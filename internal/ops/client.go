// Package ops is what the operator's commands know and do, without their flags
// and printing: it reads a cluster's layout and health, plans moves of replicas,
// and sees them through.
//
// It keeps no state between calls. A value that it returns belongs to the caller.
package ops

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Client is a way to reach a cluster, Tidemark or Kafka.
type Client struct {
	// Any takes the requests that any broker can answer or pass on.
	Any    kmsg.Requestor
	Broker func(id int32) kmsg.Requestor
	// Versions is what the brokers serve.
	Versions *kversion.Versions
	// Timeout goes into the requests that have a field for it.
	Timeout time.Duration
}

func (c *Client) timeoutMillis() int32 { return int32(c.Timeout.Milliseconds()) }

// Sleep waits for d, or returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
