package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/ops"
)

const (
	// defaultBootstrap is where `tidemark dev` listens.
	defaultBootstrap  = "127.0.0.1:9092"
	bootstrapVariable = "TIDEMARK_BOOTSTRAP_SERVER"
	// reachTimeout bounds the wait for a broker that should answer at once.
	reachTimeout = 4 * time.Second
	// defaultRequestTimeout bounds a request that may involve the controller.
	defaultRequestTimeout = 10 * time.Second
)

// connection says how to reach a cluster.
type connection struct {
	app        *app
	bootstrap  string
	configFile string
	properties []string // key=value, over the file's

	zookeeper, zookeeperFile string
}

// connectionFlags gives cmd the flags that locate a cluster.
func (a *app) connectionFlags(cmd *cobra.Command) *connection {
	c := &connection{app: a}
	flags := cmd.PersistentFlags()
	flags.StringVar(&c.bootstrap, "bootstrap-server", "", "brokers to start from, as `host:port,...` (default $"+bootstrapVariable+" or "+defaultBootstrap+")")
	flags.StringVar(&c.configFile, "command-config", "", "a Kafka client's properties `file`")
	return c
}

// settings returns the client's properties.
func (c *connection) settings() (map[string]string, error) {
	settings := make(map[string]string)
	if c.configFile != "" {
		var err error
		if settings, err = config.ReadProperties(c.configFile); err != nil {
			return nil, fmt.Errorf("read the client's properties: %w", err)
		}
	}
	return settings, parsePairs(settings, "--command-property", c.properties)
}

// parsePairs adds the key=value arguments of a flag to settings.
func parsePairs(settings map[string]string, flag string, pairs []string) error {
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return usagef("%s takes key=value", flag)
		}
		settings[name] = value
	}
	return nil
}

func (c *connection) seeds(settings map[string]string) []string {
	seeds := config.SplitList(cmp.Or(c.bootstrap, settings["bootstrap.servers"], c.app.getenv(bootstrapVariable), defaultBootstrap))
	for i, seed := range seeds {
		if _, bare, ok := strings.Cut(seed, "://"); ok {
			seeds[i] = bare
		}
	}
	return seeds
}

// open connects, and fails within seconds if no bootstrap server answers.
func (c *connection) open(ctx context.Context, extra ...kgo.Opt) (*cluster, error) {
	settings, err := c.settings()
	if err != nil {
		return nil, err
	}
	timeout := defaultRequestTimeout
	if text, ok := settings["request.timeout.ms"]; ok {
		ms, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return nil, fmt.Errorf("request.timeout.ms=%s: write a number of milliseconds", text)
		}
		timeout = time.Duration(ms) * time.Millisecond
	}
	options, err := c.transportOptions(settings)
	if err != nil {
		return nil, err
	}
	seeds := c.seeds(settings)
	if c.zookeeper != "" {
		if seeds, err = c.seedsFromZooKeeper(ctx, cmp.Or(strings.TrimSpace(settings["security.protocol"]), "PLAINTEXT")); err != nil {
			return nil, err
		}
	}
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(cmp.Or(settings["client.id"], "tidemark-cli")),
		kgo.RequestTimeoutOverhead(reachTimeout),
		kgo.RetryTimeout(timeout),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.DisableClientMetrics(),
		kgo.AlwaysRetryEOF(), // Once a broker has let us in, a closed connection means that it died.
	}, options, extra)...)
	if err != nil {
		return nil, usagef("%w", err)
	}
	cl := &cluster{Client: client, admin: kadm.NewClient(client), timeout: timeout}
	cl.admin.SetTimeoutMillis(cl.timeoutMillis())
	if err := cl.findHome(ctx, seeds); err != nil {
		client.Close()
		return nil, err
	}
	cl.ops = &ops.Client{Any: cl.anyBroker(), Broker: func(id int32) kmsg.Requestor { return client.Broker(int(id)) }, Versions: cl.versions, Timeout: timeout}
	return cl, nil
}

func (c *cluster) findHome(ctx context.Context, seeds []string) error {
	home, versions, failures := firstToAnswer(ctx, c.SeedBrokers())
	if home != nil {
		c.home.Store(home)
		c.versions = versions
		return nil
	}
	for i, failure := range failures {
		failures[i] = fmt.Errorf("cannot reach %s: %w", seeds[i], diagnose(failure))
	}
	return cmp.Or(ctx.Err(), unreachable(failures))
}

// firstToAnswer asks all the brokers at once, so that a dead one costs nothing.
func firstToAnswer(ctx context.Context, brokers []*kgo.Broker) (first *kgo.Broker, versions *kversion.Versions, failures []error) {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	var wg sync.WaitGroup
	var once sync.Once
	failures = make([]error, len(brokers))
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

func unreachable(failures []error) error {
	cure := errors.New("check that the cluster is running, and that --bootstrap-server names one of its brokers")
	return &exitError{exitUnreachable, errors.Join(append(failures, cure)...)}
}

// greet learns what a broker serves. Brokers tell that to anybody, so it also
// asks for metadata, which proves that this client is let in.
func greet(ctx context.Context, broker *kgo.Broker) (*kversion.Versions, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "tidemark", "1"
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	}
	_, err = (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, broker)
	return kversion.FromApiVersionsResponse(resp), err
}

// diagnose shortens a connection's error to its cause.
func diagnose(err error) error {
	_, refusedAtOnce := errors.AsType[*kgo.ErrFirstReadEOF](err)
	if _, coded := errors.AsType[*kerr.Error](err); coded {
		return err
	}
	if refusedAtOnce || errors.Is(err, io.EOF) {
		return errors.New("it closed the connection; if it needs TLS or SASL, give the client's settings with --command-config")
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return errors.New("it did not answer in time")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
