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

	"github.com/tidemark-log/tidemark/internal/config"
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

// cluster is an open connection. Close it.
type cluster struct {
	*kgo.Client
	admin   *kadm.Client
	home    *kgo.Broker   // the bootstrap server that answered first
	timeout time.Duration // for the timeout fields of requests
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
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(cmp.Or(settings["client.id"], "tidemark-cli")),
		kgo.RequestTimeoutOverhead(reachTimeout),
		kgo.RetryTimeout(timeout),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.DisableClientMetrics(),
	}, options, extra)...)
	if err != nil {
		return nil, usagef("%w", err)
	}
	home, err := firstToAnswer(ctx, client, seeds)
	if err != nil {
		client.Close()
		return nil, err
	}
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(timeout.Milliseconds()))
	return &cluster{Client: client, admin: admin, home: home, timeout: timeout}, nil
}

// firstToAnswer asks all the seeds at once, so that a dead one costs nothing.
func firstToAnswer(parent context.Context, client *kgo.Client, seeds []string) (*kgo.Broker, error) {
	ctx, cancel := context.WithTimeout(parent, reachTimeout)
	defer cancel()
	var (
		wg    sync.WaitGroup
		once  sync.Once
		first *kgo.Broker
	)
	failures := make([]error, len(seeds))
	for i, broker := range client.SeedBrokers() {
		wg.Go(func() {
			req := kmsg.NewPtrMetadataRequest()
			req.Topics = []kmsg.MetadataRequestTopic{}
			if _, err := broker.Request(ctx, req); err != nil {
				failures[i] = fmt.Errorf("cannot reach %s: %w", seeds[i], diagnose(err))
				return
			}
			once.Do(func() { first = broker; cancel() })
		})
	}
	wg.Wait()
	switch {
	case first != nil:
		return first, nil
	case parent.Err() != nil:
		return nil, parent.Err()
	}
	cure := errors.New("check that the cluster is running, and that --bootstrap-server names one of its brokers")
	return nil, &exitError{exitUnreachable, errors.Join(append(failures, cure)...)}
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
		return fmt.Errorf("no answer in %s", reachTimeout)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
