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

// UnreachableError is the failure to reach any seed. It holds each one's error, in their order.
type UnreachableError []error

func (u UnreachableError) Error() string { return errors.Join(u...).Error() }

// Connect returns once one of the client's seeds has accepted it. It takes the
// client over, and closes it on failure.
func Connect(ctx context.Context, client *kgo.Client, timeout time.Duration) (*Client, error) {
	first, versions, failures := firstToAnswer(ctx, client.SeedBrokers())
	if first == nil {
		client.Close()
		return nil, cmp.Or(ctx.Err(), error(failures))
	}
	c := &Client{Kafka: client, Admin: kadm.NewClient(client), Timeout: timeout, versions: versions}
	c.Admin.SetTimeoutMillis(c.TimeoutMillis())
	sticky := &stickyBroker{client: c}
	sticky.broker.Store(first)
	c.Any = sticky
	return c, nil
}

// stickyBroker sends to the broker that is known to answer, so that a frozen one
// costs nothing and a command sees its own changes.
type stickyBroker struct {
	client *Client
	broker atomic.Pointer[kgo.Broker]
}

func (s *stickyBroker) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	kafka := s.client.Kafka
	// Only Kafka on ZooKeeper, which lacks DescribeQuorum, does not pass requests on to its controller.
	if _, forController := req.(kmsg.AdminRequest); forController && !s.client.serves(kmsg.DescribeQuorum) {
		return kafka.Request(ctx, req)
	}
	resp, err := s.broker.Load().Request(ctx, req)
	if err != nil && ctx.Err() == nil {
		if broker, _, _ := firstToAnswer(ctx, slices.Concat(kafka.SeedBrokers(), kafka.DiscoveredBrokers())); broker != nil {
			s.broker.Store(broker)
			resp, err = broker.Request(ctx, req)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kmsg.NameForKey(req.Key()), err)
	}
	return resp, nil
}

// firstToAnswer asks all the brokers at once, so that a dead one costs nothing.
func firstToAnswer(ctx context.Context, brokers []*kgo.Broker) (first *kgo.Broker, versions *kversion.Versions, failures UnreachableError) {
	ctx, cancel := context.WithTimeout(ctx, ReachTimeout)
	defer cancel()
	var wg sync.WaitGroup
	var once sync.Once
	failures = make(UnreachableError, len(brokers))
	for i, broker := range brokers {
		wg.Go(func() {
			served, err := handshake(ctx, broker)
			if failures[i] = err; err == nil {
				once.Do(func() { first, versions = broker, served })
				cancel()
			}
		})
	}
	wg.Wait()
	return first, versions, failures
}

// handshake learns what a broker serves. Brokers tell that to anybody, so it also
// asks for metadata, which proves that this client is authenticated.
func handshake(ctx context.Context, broker *kgo.Broker) (*kversion.Versions, error) {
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
