// Package ops is what the operator's commands know and do, without their flags
// and printing: it reads a cluster's layout, health, groups and transactions,
// changes settings, rights and leaders, plans moves of replicas and sees them through.
//
// A Client speaks Kafka's protocol; a Survey asks Tidemark's nodes themselves.
// Between calls a Client keeps only which broker answers, in an atomic. A value
// that is returned belongs to the caller.
package ops

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Client is a way to reach a cluster, Tidemark or Kafka. Close it.
type Client struct {
	// Any takes the requests that any broker can answer or pass on.
	Any kmsg.Requestor
	// Kafka and Admin find the leader or coordinator that a request is for.
	Kafka *kgo.Client
	Admin *kadm.Client
	// Timeout goes into the requests that have a field for it.
	Timeout time.Duration

	versions *kversion.Versions // what the brokers serve
}

// Close closes the connections.
func (c *Client) Close() { c.Kafka.Close() }

func (c *Client) broker(id int32) kmsg.Requestor { return c.Kafka.Broker(int(id)) }

func (c *Client) serves(key kmsg.Key) bool { return c.versions.HasKey(key.Int16()) }

// TimeoutMillis is Timeout as requests take it.
func (c *Client) TimeoutMillis() int32 { return int32(c.Timeout.Milliseconds()) }

// Sleep waits for d, or returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
