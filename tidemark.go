// Package tidemark runs a Tidemark node inside a Go program.
//
// Tidemark is a replicated log cluster that Kafka's clients can use. An embedded
// node is the same as one started by `tidemark server`, and takes the same
// settings. For a whole cluster in a test, see package tidemarktest.
//
// The package has no state or lock of its own, so a program may run several nodes.
package tidemark

import (
	"context"
	"log/slog"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Config describes a node.
type Config struct {
	// Settings holds the keys and values of a server.properties file. With no
	// quorum among them, the node is a cluster of one. log.dirs must be set.
	// Without listeners, such a node serves 127.0.0.1:9092.
	//
	// KAFKA_ variables override nothing here, but a value may say ${env:NAME}.
	Settings map[string]string
	// Logger gets the node's log. Nil means slog.Default.
	Logger *slog.Logger
}

// Node is a running node. It is safe for concurrent use.
type Node struct{ node *node.Node }

// Start opens the node's data and listeners, and returns while the node joins
// its cluster, so that one goroutine can start several. Call Stop when done.
func Start(c Config) (*Node, error) {
	cfg, notices, err := config.FromMap(c.Settings)
	if err != nil {
		return nil, err
	}
	logger := c.Logger
	if logger == nil {
		logger = slog.Default()
	}
	logger = logger.With("node", cfg.ID)
	for _, notice := range notices {
		logger.Log(context.Background(), notice.Level, notice.Message)
	}
	n, err := node.Start(node.Options{Config: cfg, FS: vfs.OS(), Network: wire.TCP(), Logger: logger})
	if err != nil {
		return nil, err
	}
	return &Node{n}, nil
}

// AwaitReady returns once the node serves clients, or says why it does not: ctx
// has ended, or the node has stopped. A node that is only a controller has nothing
// to wait for.
func (n *Node) AwaitReady(ctx context.Context) error { return n.node.AwaitReady(ctx) }

// Addr returns the advertised host:port of the node's first listener for
// clients, which tells the port that "0" turned into. A node that is only a
// controller has none, and returns "".
func (n *Node) Addr() string {
	if endpoints := n.node.Endpoints(); len(endpoints) > 0 {
		return endpoints[0].Address()
	}
	return ""
}

// Done is closed once the node has stopped, by Stop or by a failure.
func (n *Node) Done() <-chan struct{} { return n.node.Done() }

// Stop hands the node's leaderships to other brokers, flushes its logs, and
// returns once it has no goroutine or file left. It waits for other nodes for 30
// seconds at most. If a failure had stopped the node already, Stop returns that.
// It may be called more than once.
func (n *Node) Stop() error { return n.node.Stop() }
