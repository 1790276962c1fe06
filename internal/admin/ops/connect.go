package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// ReachTimeout bounds the wait for a broker that should answer at once.
const ReachTimeout = 4 * time.Second

// Unanswered is the failure to reach any seed. It holds each one's error, in their order.
type Unanswered []error

func (u Unanswered) Error() string { return errors.Join(u...).Error() }

// Connect returns once one of the client's seeds has let it in. It takes the
// client over, and closes it on failure.
func Connect(ctx context.Context, client *kgo.Client, timeout time.Duration) (*Client, error) {
	first, versions, failures := firstToAnswer(ctx, client.SeedBrokers())
	if first == nil {
		client.Close()
		return nil, cmp.Or(ctx.Err(), error(failures))
	}
	c := &Client{Kafka: client, Admin: kadm.NewClient(client), Timeout: timeout, versions: versions}
	c.Admin.SetTimeoutMillis(c.TimeoutMillis())
	h := &homeFirst{client: c}
	h.home.Store(first)
	c.Any = h
	return c, nil
}

// homeFirst prefers the broker that is known to answer, so that a frozen one
// costs nothing and a command sees its own changes.
type homeFirst struct {
	client *Client
	home   atomic.Pointer[kgo.Broker]
}

func (h *homeFirst) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	kafka := h.client.Kafka
	// Only Kafka on ZooKeeper, which lacks DescribeQuorum, does not pass requests on to its controller.
	if _, forController := req.(kmsg.AdminRequest); forController && !h.client.serves(kmsg.DescribeQuorum) {
		return kafka.Request(ctx, req)
	}
	resp, err := h.home.Load().Request(ctx, req)
	if err != nil && ctx.Err() == nil {
		if home, _, _ := firstToAnswer(ctx, slices.Concat(kafka.SeedBrokers(), kafka.DiscoveredBrokers())); home != nil {
			h.home.Store(home)
			resp, err = home.Request(ctx, req)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kmsg.NameForKey(req.Key()), err)
	}
	return resp, nil
}

// firstToAnswer asks all the brokers at once, so that a dead one costs nothing.
func firstToAnswer(ctx context.Context, brokers []*kgo.Broker) (first *kgo.Broker, versions *kversion.Versions, failures Unanswered) {
	ctx, cancel := context.WithTimeout(ctx, ReachTimeout)
	defer cancel()
	var wg sync.WaitGroup
	var once sync.Once
	failures = make(Unanswered, len(brokers))
	for i, broker := range brokers {
		wg.Go(func() {
			served, err := greet(ctx, broker)
			if failures[i] = err; err == nil {
				once.Do(func() { first, versions = broker, served })
				cancel()
			}
		})
	}
	wg.Wait()
	return first, versions, failures
}

// greet learns what a broker serves. Brokers tell that to anybody, so it also
// asks for metadata, which proves that this client is let in.
func greet(ctx context.Context, broker *kgo.Broker) (*kversion.Versions, error) {
	resp, err := askVersions(ctx, broker)
	if err != nil {
		return nil, err
	}
	_, err = (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, broker)
	return kversion.FromApiVersionsResponse(resp), err
}

func askVersions(ctx context.Context, broker kmsg.Requestor) (*kmsg.ApiVersionsResponse, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "tidemark", "1"
	return req.RequestWith(ctx, broker)
}

// IsTidemark tells Tidemark from Kafka, by a feature that only it announces.
func (c *Client) IsTidemark(ctx context.Context) (bool, error) {
	resp, err := askVersions(ctx, c.Any)
	return slices.ContainsFunc(deref(resp).SupportedFeatures, func(f kmsg.ApiVersionsResponseSupportedFeature) bool {
		return f.Name == metadata.LevelFeature
	}), err
}
