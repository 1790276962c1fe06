package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const consoleRequestTimeout = 10 * time.Second

// lastKnownImage is Image, or what a broker has on its disks until it is sent the metadata.
// That may be old, so it is only for showing.
func (n *Node) lastKnownImage() *metadata.Image {
	if image := n.Image(); image.ClusterID != "" || n.copy == nil {
		return image
	}
	return n.copy.Image()
}

// connect returns a client for the console's actions. It logs in as this node, on the
// inter-broker listener, so its caller must check the user's rights.
func (n *Node) connect(ctx context.Context, extra ...kgo.Opt) (*ops.Client, error) {
	var seeds []string
	listener := n.opts.Config.InterBrokerListener
	for b := range n.Image().Brokers() {
		if !n.opts.Config.Broker && len(seeds) == 0 {
			listener = b.InterBrokerListener
		}
		if at, ok := b.Endpoint(listener); ok && !b.Fenced {
			seeds = append(seeds, at.Address())
		}
	}
	if len(seeds) == 0 {
		return nil, errors.New("no broker is running")
	}
	security, err := n.api.Guard.Client(listener)
	if err != nil {
		return nil, err
	}
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		conn, err := n.opts.Network.Dial(ctx, address)
		if err != nil || security.TLS == nil {
			return conn, err
		}
		host, _ := splitAddress(address)
		return tls.Client(conn, security.TLS(host)), nil
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.Dialer(dial), kgo.ClientID(fmt.Sprint("tidemark-console-", n.opts.Config.ID)),
		kgo.RetryTimeout(consoleRequestTimeout), kgo.MetadataMinAge(50 * time.Millisecond), kgo.DisableClientMetrics(),
	}
	if security.SASL != nil {
		options = append(options, kgo.SASL(security.SASL))
	}
	client, err := kgo.NewClient(slices.Concat(options, extra)...)
	if err != nil {
		return nil, err
	}
	return ops.Connect(ctx, client, consoleRequestTimeout)
}
