// Package auth decides who a peer is, what it may do and how much of it: TLS,
// SASL, ACLs and quotas, all configured with Kafka's keys. It also holds the
// client's side, for nodes and for commands.
//
// A listener never changes once built. The set of them, and what comes from the metadata,
// is swapped atomically, so authorizing takes no lock. A Session belongs to its
// connection's goroutine. Key stores, signing keys, quota buckets, Kerberos
// authenticators and the list of open sessions each have a private lock, and none is
// taken under another.
package auth

import (
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/security/audit"
)

// Guard is one node's security.
type Guard struct {
	*Authorizer
	Quotas *Quotas
	Audit  *audit.Log

	config    *config.Node
	file      Properties // the keys as they are written, with no listener's override
	log       *slog.Logger
	jaasFile  map[string][]loginModule
	listeners map[string]*listener
	image     func() *metadata.Image
	login     nodeLogin
	open      openSessions
	watched   watchedStores

	served  atomic.Pointer[served] // nil until Reconfigure
	owner   *Guard                 // of one that Reconfigure built to take listeners from
	replays *replayCache
}

// New reads a node's security settings. It fails on any that it could not enforce.
// ACLs, credentials and quotas come from whatever image returns at the time.
func New(cfg *config.Node, image func() *metadata.Image, log *slog.Logger) (*Guard, error) {
	return newGuard(cfg, image, log, new(replayCache))
}

func newGuard(cfg *config.Node, image func() *metadata.Image, log *slog.Logger, replays *replayCache) (*Guard, error) {
	g := &Guard{
		Authorizer: newAuthorizer(cfg.Security, image), Quotas: newQuotas(cfg.Security, image), Audit: audit.New(cfg.ID, log),
		config: cfg, image: image, log: log, listeners: map[string]*listener{}, replays: replays,
	}
	g.open.byUser = map[storedUser]map[*Session]func(error){}
	g.file = Properties{Values: cfg.Raw("")}
	_, stated := g.file.Lookup(config.AuthorizerKey)
	g.authorizerUnset = !stated
	if path := cfg.Security.JAASFile; path != "" {
		var err error
		if g.jaasFile, err = readJAASFile(path); err != nil {
			return nil, cfg.ListenerSettings("").Errorf(config.JAASFileKey, "%v", err)
		}
	}
	for _, l := range cfg.Listeners {
		built := &listener{}
		if err := g.addTLS(built, l); err != nil {
			return nil, err
		}
		if err := g.addSASL(built, l); err != nil {
			return nil, err
		}
		g.listeners[l.Name] = built
	}
	if err := g.recognizeNodes(); err != nil {
		return nil, err
	}
	return g, nil
}

// mechanismFor returns the SASL mechanism that nodes use on a listener, and its key.
func (g *Guard) mechanismFor(listener string) (key, name string) {
	if g.forControllers(listener) {
		return "sasl.mechanism.controller.protocol", strings.ToUpper(g.settings.ControllerMechanism)
	}
	return "sasl.mechanism.inter.broker.protocol", strings.ToUpper(g.settings.InterBrokerMechanism)
}

// Client returns how this node reaches other nodes' listeners of that name.
func (g *Guard) Client(listener string) (c Client, err error) {
	protocol, s := g.config.Protocols[listener], g.config.ListenerSettings(listener)
	if usesTLS(protocol) {
		if c.TLS, err = ClientTLS(storeSettings{g, listener}, g.log); err != nil {
			return Client{}, err
		}
	}
	if !usesSASL(protocol) {
		return g.withNodeLogin(c, listener)
	}
	key, name := g.mechanismFor(listener)
	if moduleFor(name) == "" {
		return Client{}, s.Errorf(key, "%s is not supported; use %s", nameOf(name), supportedMechanisms)
	}
	if own := g.listeners[listener]; own != nil && own.mechanisms[name] == nil {
		return Client{}, s.Errorf(key, "use one of the sasl.enabled.mechanisms of the listener %s", listener)
	}
	modules, err := g.modules(listener, name)
	if err == nil {
		c.SASL, err = clientMechanism(name, s.Mechanism(name), modules, g.log)
	}
	return c, err
}
