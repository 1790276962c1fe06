package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Client is how one side of a connection secures it and proves itself.
type Client struct {
	TLS  func(host string) *tls.Config // nil without TLS
	SASL sasl.Mechanism                // nil without SASL

	optional      bool // the listener's protocol has no SASL; see nodeLogin
	loginRequired bool // a node that declines that login is refused
}

func usesTLS(protocol string) bool { return protocol == config.SSL || protocol == config.SASLSSL }
func usesSASL(protocol string) bool {
	return protocol == config.SASLPlaintext || protocol == config.SASLSSL
}

// NewClient reads the keys of a Kafka client's properties file.
func NewClient(s Settings) (Client, error) {
	const protocolKey, mechanismKey = "security.protocol", "sasl.mechanism"
	protocol := strings.ToUpper(cmp.Or(get(s, protocolKey), config.Plaintext))
	if protocol != config.Plaintext && !usesTLS(protocol) && !usesSASL(protocol) {
		return Client{}, s.Errorf(protocolKey, "use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	var c Client
	var err error
	log := slog.New(slog.DiscardHandler)
	if usesTLS(protocol) {
		if c.TLS, err = ClientTLS(s, log); err != nil {
			return Client{}, err
		}
	}
	if !usesSASL(protocol) {
		return c, nil
	}
	name := strings.ToUpper(cmp.Or(get(s, mechanismKey), "GSSAPI"))
	if moduleFor(name) == "" {
		return Client{}, s.Errorf(mechanismKey, "%.40q is not supported; use %s", name, supportedMechanisms)
	}
	modules, err := clientModules(s)
	if err == nil {
		c.SASL, err = clientMechanism(name, s, modules, log)
	}
	return c, err
}

// clientModules returns sasl.jaas.config or, as Java does, the JAAS file's section for clients.
func clientModules(s Settings) ([]loginModule, error) {
	path := get(s, config.JAASFileKey)
	if path == "" || get(s, jaasKey) != "" {
		return inlineModules(s)
	}
	sections, err := readJAASFile(path)
	if err == nil && len(sections["KafkaClient"]) == 0 {
		err = fmt.Errorf("add a KafkaClient section to %s, or set %s", path, jaasKey)
	}
	return sections["KafkaClient"], err
}

func inlineModules(s Settings) ([]loginModule, error) {
	if get(s, jaasKey) == "" {
		return nil, nil
	}
	modules, err := parseJAAS(get(s, jaasKey))
	if err != nil {
		return nil, s.Errorf(jaasKey, "%v", err)
	}
	return modules, nil
}

// Dialer returns a dialer whose connections are secured this way.
func (c Client) Dialer(network wire.Network, clientID string) wire.Dialer {
	d := wire.Dialer{Network: network, TLS: c.TLS, ClientID: clientID}
	if c.SASL != nil {
		d.Authenticate = c.authenticate
	}
	return d
}

func (c Client) authenticate(ctx context.Context, conn *wire.Client) error {
	// A token may have to be fetched, which is best done before the server waits.
	session, message, err := c.SASL.Authenticate(ctx, conn.Addr())
	if err != nil {
		return err
	}
	resp, err := conn.Do(ctx, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: c.SASL.Name()})
	if err != nil {
		return err
	}
	agreed := resp.(*kmsg.SASLHandshakeResponse)
	if c.optional && agreed.ErrorCode == kerr.IllegalSaslState.Code {
		return c.withoutLogin(ctx, conn)
	}
	if agreed.ErrorCode != 0 {
		return fmt.Errorf("it offers the SASL mechanisms %q, not %s: %w", agreed.SupportedMechanisms, c.SASL.Name(), kerr.ErrorForCode(agreed.ErrorCode))
	}
	for {
		resp, err := conn.Do(ctx, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message})
		if err != nil {
			return err
		}
		step := resp.(*kmsg.SASLAuthenticateResponse)
		if step.ErrorCode != 0 {
			return errcode.FromReply(step.ErrorCode, step.ErrorMessage)
		}
		var done bool
		if done, message, err = session.Challenge(step.SASLAuthBytes); err != nil {
			return err
		}
		if done {
			conn.RenewAfter(time.Duration(step.SessionLifetimeMillis) * time.Millisecond / 10 * 8)
			return nil
		}
	}
}
