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
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
)

const (
	// defaultBootstrap is where `tidemark dev` listens.
	defaultBootstrap  = "127.0.0.1:9092"
	bootstrapVariable = "TIDEMARK_BOOTSTRAP_SERVER"
	configVariable    = "TIDEMARK_COMMAND_CONFIG"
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
	// These name the flags in messages.
	bootstrapFlag, configFlag string
}

// connectionFlags gives cmd the flags that locate a cluster.
func (a *app) connectionFlags(cmd *cobra.Command) *connection {
	c := &connection{app: a, bootstrapFlag: "--bootstrap-server", configFlag: "--command-config"}
	flags := cmd.PersistentFlags()
	flags.StringVar(&c.bootstrap, "bootstrap-server", "", "brokers to start from, as `host:port,...` (default $"+bootstrapVariable+" or "+defaultBootstrap+")")
	flags.StringVar(&c.configFile, "command-config", a.getenv(configVariable), "a Kafka client's properties `file`, if not $"+configVariable)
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

// seeds returns the brokers to start from, each as host:port.
func (c *connection) seeds(ctx context.Context, settings map[string]string) ([]string, error) {
	if c.zookeeper != "" {
		return c.seedsFromZooKeeper(ctx, cmp.Or(strings.TrimSpace(settings["security.protocol"]), "PLAINTEXT"))
	}
	list := cmp.Or(c.bootstrap, settings["bootstrap.servers"], c.app.getenv(bootstrapVariable), defaultBootstrap)
	malformed := usagef("%q is no list of brokers: write host:port, with commas between several", list)
	var seeds []string
	for _, seed := range config.SplitList(list) {
		if _, bare, ok := strings.Cut(seed, "://"); ok {
			seed = bare
		}
		host, port, err := net.SplitHostPort(seed)
		if err != nil {
			host, port = strings.Trim(seed, "[]"), "9092"
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.Contains(host, " ") {
			return nil, malformed
		}
		seeds = append(seeds, net.JoinHostPort(host, port))
	}
	if len(seeds) == 0 {
		return nil, malformed
	}
	return seeds, nil
}

// open connects, and fails within seconds if no bootstrap server answers.
func (c *connection) open(ctx context.Context, extra ...kgo.Opt) (*ops.Client, error) {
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
	seeds, err := c.seeds(ctx, settings)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(cmp.Or(settings["client.id"], "tidemark-cli")),
		kgo.RequestTimeoutOverhead(ops.ReachTimeout),
		kgo.RetryTimeout(timeout),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.DisableClientMetrics(),
		kgo.AlwaysRetryEOF(), // Once a broker has let us in, a closed connection means that it died.
	}, options, extra)...)
	if err != nil {
		return nil, usagef("%w", err)
	}
	cl, err := ops.Connect(ctx, client, timeout)
	if failures, ok := errors.AsType[ops.UnreachableError](err); ok {
		return nil, c.unreachable(seeds, failures, c.diagnose)
	}
	return cl, err
}

// with connects for the length of run.
func (c *connection) with(ctx context.Context, run func(context.Context, *ops.Client) error) error {
	cl, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer cl.Close()
	return run(ctx, cl)
}

func (c *connection) unreachable(seeds []string, failures []error, cause func(error) error) error {
	var lines []error
	for i, failure := range failures {
		lines = append(lines, fmt.Errorf("cannot reach %s: %w", seeds[i], cause(failure)))
	}
	hint := fmt.Errorf("check that the cluster is running, and that %s names one of its brokers", c.bootstrapFlag)
	return &exitError{exitUnreachable, errors.Join(append(lines, hint)...)}
}

// diagnose shortens a connection's error to its cause.
func (c *connection) diagnose(err error) error {
	_, refusedAtOnce := errors.AsType[*kgo.ErrFirstReadEOF](err)
	if _, coded := errors.AsType[*kerr.Error](err); coded {
		return err
	}
	if refusedAtOnce || errors.Is(err, io.EOF) {
		return fmt.Errorf("it closed the connection; if it needs TLS or SASL, give the client's settings with %s", c.configFlag)
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return errors.New("it did not answer in time")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// running makes run the body of a command.
func (c *connection) running(run func(context.Context, *ops.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error { return c.with(cmd.Context(), run) }
}
