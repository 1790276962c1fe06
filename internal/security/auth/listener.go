package auth

import (
	"cmp"
	"crypto/tls"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// listener is how one listener identifies its peers.
type listener struct {
	tls           *tls.Config
	certificates  bool // clients are asked for one
	rules         []mappingRule
	offered       []string // the names of mechanisms, as configured
	mechanisms    map[string]mechanism
	reauth        time.Duration // zero for never
	authenticates bool          // its own settings let in nobody without a login or a certificate

	// These are for a listener that nodes use.
	ownUser          string // who this node is there
	refusesAnonymous bool   // it serves nobody anonymous, although its own settings would
	optional         bool   // its mechanisms are those of nodeLogin, not of its protocol
	acceptsSecret    bool   // secretUser may log in
}

func (l *listener) requiresSASL() bool { return l.mechanisms != nil && !l.optional }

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
	if built.tls, err = serverTLS(storeSettings{g, l.Name}, clientAuth, g.log); err != nil {
		return err
	}
	built.authenticates = strings.EqualFold(clientAuth, "required")
	built.certificates = built.authenticates || strings.EqualFold(clientAuth, "requested")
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
	built.mechanisms, built.authenticates = map[string]mechanism{}, true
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
	if mechanism == GSSAPI {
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
	case GSSAPI:
		return newKerberosServer(s, modules, g.replays)
	case Plain:
		if len(passwords) == 0 {
			return nil, s.Errorf(jaasKey, `list the users of PLAIN, as in: org.apache.kafka.common.security.plain.PlainLoginModule required user_NAME="PASSWORD";`)
		}
		return plainServer(passwords), nil
	}
	if own := ownModule(modules, name); own.is(moduleFor(name)) && own.options["password"] != "" {
		passwords[own.options["username"]] = own.options["password"]
	}
	server := newScramServer(name, passwords, g.image)
	server.delegation = g.Delegation()
	return server, nil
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
	l := g.serving().listeners[name]
	return wire.ListenerOptions{Name: name, TLS: l.tls, Authenticate: l.requiresSASL(), Internal: g.forNodes(name)}
}
