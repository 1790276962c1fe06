package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// security reads the TLS and SASL keys of a client's properties.
func (c *connection) security(settings map[string]string) (auth.Client, error) {
	properties := auth.Properties{Values: map[string]string{config.JAASFileKey: config.JAASFile(c.app.getenv("KAFKA_OPTS"))}}
	maps.Copy(properties.Values, settings)
	if c.configFile != "" {
		properties.Prefix = c.configFile + ": "
	}
	return auth.NewClient(properties)
}

// transportOptions says how to connect, given a client's properties.
func (c *connection) transportOptions(settings map[string]string) ([]kgo.Opt, error) {
	security, err := c.security(settings)
	if err != nil {
		return nil, err
	}
	options := []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, ops.ReachTimeout)
		defer cancel()
		conn, err := c.app.dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		if conn = allowSlowLink(conn); security.TLS == nil {
			return conn, nil
		}
		host, _, _ := net.SplitHostPort(address)
		secure := tls.Client(conn, security.TLS(host))
		if err := secure.HandshakeContext(ctx); err != nil {
			conn.Close()
			return nil, handshakeFailure(network, err)
		}
		return secure, nil
	})}
	if security.SASL != nil {
		options = append(options, kgo.SASL(security.SASL))
	}
	return options, nil
}

// handshakeFailure reports a failed dial, which the client retries, since the
// broker may just have died or frozen. No retry fixes a certificate.
func handshakeFailure(network string, cause error) error {
	err := fmt.Errorf("the TLS handshake failed; check security.protocol and the ssl.* keys: %v", cause) //nolint:errorlint // diagnose would shorten it to its cause.
	if _, distrusted := errors.AsType[*tls.CertificateVerificationError](cause); distrusted {
		return err
	}
	return &net.OpError{Op: "dial", Net: network, Err: err}
}

func (a *app) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if a.Dial != nil {
		return a.Dial(ctx, network, address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}
