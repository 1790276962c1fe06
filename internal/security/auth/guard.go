// Package auth decides who a peer is, what it may do and how much of it: TLS,
// SASL, ACLs and quotas, all configured with Kafka's keys. It also holds the
// client's side, for nodes and for commands.
//
// A Guard's listeners never change once built. What comes from the metadata is
// swapped atomically, so authorizing takes no lock. A Session belongs to its
// connection's goroutine. Key stores, signing keys, quota buckets and the list of
// open sessions each have a private lock, and none is taken under another.
package auth

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Guard is one node's security.
type Guard struct {
	*Authorizer
	Quotas *Quotas

	config    *config.Node
	file      Properties // the keys as they are written, with no listener's override
	log       *slog.Logger
	jaasFile  map[string][]loginModule
	listeners map[string]*listener
	image     func() *metadata.Image
	login     nodeLogin
	open      openSessions
}

// listener is how one listener identifies its peers.
type listener struct {
	tls          *tls.Config
	certificates bool // clients are asked for one
	rules        []mappingRule
	offered      []string // the names of mechanisms, as configured
	mechanisms   map[string]mechanism
	reauth       time.Duration // zero for never
	identifies   bool          // its own settings let in nobody without a login or a certificate

	// These are for a listener that nodes use.
	ownUser     string // who this node is there
	guarded     bool   // it serves nobody anonymous, although its own settings would
	optional    bool   // its mechanisms are those of nodeLogin, not of its protocol
	takesSecret bool   // secretUser may log in
}

// New reads a node's security settings. It fails on any that it could not enforce.
// ACLs, credentials and quotas come from whatever image returns at the time.
func New(cfg *config.Node, image func() *metadata.Image, log *slog.Logger) (*Guard, error) {
	g := &Guard{
		Authorizer: newAuthorizer(cfg.Security, image), Quotas: newQuotas(cfg.Security, image),
		config: cfg, image: image, log: log, listeners: map[string]*listener{},
	}
	g.open.byUser = map[storedUser]map[*Session]func(error){}
	g.file = Properties{Values: cfg.Raw("")}
	_, stated := g.file.Lookup(config.AuthorizerKey)
	g.unstated = !stated
	if path := cfg.Security.JAASFile; path != "" {
		text, err := os.ReadFile(path)
		if err == nil {
			g.jaasFile, err = parseJAASFile(string(text))
		}
		if err != nil {
			return nil, cfg.ListenerSettings("").Errorf("tidemark.jaas.file", "%v", err)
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

// recognizeNodes has the listeners that nodes use tell them from anybody else.
func (g *Guard) recognizeNodes() (err error) {
	if g.login, err = g.findNodeLogin(); err != nil {
		return err
	}
	for _, l := range g.config.Listeners {
		if !g.forNodes(l.Name) {
			continue
		}
		if err := g.addOwnUser(g.listeners[l.Name], l); err != nil {
			return err
		}
		if err := g.addNodeLogin(g.listeners[l.Name], l.Name); err != nil {
			return err
		}
	}
	return nil
}

func (g *Guard) addTLS(built *listener, l config.Listener) (err error) {
	if !usesTLS(l.Protocol) {
		return nil
	}
	s := g.config.ListenerSettings(l.Name)
	clientAuth := get(s, clientAuthKey)
	if usesSASL(l.Protocol) {
		// Kafka asks SASL clients for a certificate only if the listener itself says so.
		own := g.config.Raw("listener.name." + strings.ToLower(l.Name) + ".")[clientAuthKey]
		if own == "" && clientAuth != "" && !strings.EqualFold(clientAuth, "none") {
			g.log.Warn("As in Kafka, ssl.client.auth applies to a SASL_SSL listener only with the prefix listener.name.<listener>.", "listener", l.Name)
		}
		clientAuth = own
	}
	if built.tls, err = serverTLS(s, clientAuth, g.log); err != nil {
		return err
	}
	built.identifies = strings.EqualFold(clientAuth, "required")
	built.certificates = built.identifies || strings.EqualFold(clientAuth, "requested")
	const rulesKey = "ssl.principal.mapping.rules"
	if built.rules, err = parseMappingRules(cmp.Or(get(s, rulesKey), "DEFAULT")); err != nil {
		return s.Errorf(rulesKey, "%v", err)
	}
	return nil
}

func (g *Guard) addSASL(built *listener, l config.Listener) error {
	if !usesSASL(l.Protocol) {
		return nil
	}
	const key = "sasl.enabled.mechanisms"
	s := g.config.ListenerSettings(l.Name)
	built.offered = config.SplitList(strings.ToUpper(s.Get(key)))
	if len(built.offered) == 0 {
		return s.Errorf(key, "list some of %s", supportedMechanisms)
	}
	built.mechanisms, built.identifies = map[string]mechanism{}, true
	for _, name := range built.offered {
		if moduleFor(name) == "" {
			return s.Errorf(key, "%s is not supported; list only %s", nameOf(name), supportedMechanisms)
		}
		server, err := g.serverFor(l.Name, name)
		if err != nil {
			return err
		}
		built.mechanisms[name] = server
		built.reauth = shorter(built.reauth, duration(s.Mechanism(name), "connections.max.reauth.ms", time.Millisecond, 0))
	}
	return nil
}

// shorter returns the shorter of two limits, of which zero is none.
func shorter(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func nameOf(mechanism string) string {
	if mechanism == "GSSAPI" {
		return "GSSAPI (Kerberos, Kafka's default)"
	}
	return "the mechanism " + mechanism
}

func (g *Guard) serverFor(listener, name string) (mechanism, error) {
	s := g.config.ListenerSettings(listener).Mechanism(name)
	modules, err := g.modules(listener, name)
	if err != nil {
		return nil, err
	}
	passwords := listedUsers(modules, name)
	switch name {
	case OAuthBearer:
		return newOAuthServer(s, modules, g.log)
	case Plain:
		if len(passwords) == 0 {
			return nil, s.Errorf(jaasKey, `list the users of PLAIN, as in: org.apache.kafka.common.security.plain.PlainLoginModule required user_NAME="PASSWORD";`)
		}
		return plainServer(passwords), nil
	}
	if own := ownModule(modules, name); own.is(moduleFor(name)) && own.options["password"] != "" {
		passwords[own.options["username"]] = own.options["password"]
	}
	return newScramServer(name, passwords, g.image), nil
}

// modules returns the JAAS entries for a mechanism on a listener.
func (g *Guard) modules(listener, mechanism string) ([]loginModule, error) {
	modules, err := inlineModules(g.config.ListenerSettings(listener).Mechanism(mechanism))
	if modules != nil || err != nil {
		return modules, err
	}
	if own, ok := g.jaasFile[strings.ToLower(listener)+".KafkaServer"]; ok {
		return own, nil
	}
	return g.jaasFile["KafkaServer"], nil
}

// Listener returns the options with which to serve one of the node's listeners.
func (g *Guard) Listener(name string) wire.ListenerOptions {
	l := g.listeners[name]
	return wire.ListenerOptions{Name: name, TLS: l.tls, Authenticate: l.requiresSASL(), Internal: g.forNodes(name)}
}

func (l *listener) requiresSASL() bool { return l.mechanisms != nil && !l.optional }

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
		if c.TLS, err = ClientTLS(s, g.log); err != nil {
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

// CheckPassword reports whether some listener would let the user in with that
// password, by PLAIN or SCRAM. It is for logins outside Kafka's protocol.
func (g *Guard) CheckPassword(user, password string) bool {
	type checker interface {
		accepts(user, password string) bool
	}
	for _, l := range g.listeners {
		for _, m := range l.mechanisms {
			if m, ok := m.(checker); ok && !l.optional && password != "" && m.accepts(user, password) {
				return true
			}
		}
	}
	return false
}
