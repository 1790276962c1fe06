package auth

import (
	"crypto/x509"
	"fmt"
	"os"

	"github.com/tidemark-log/tidemark/internal/config"
)

// served is the listeners of a broker as its dynamic settings make them (KIP-226).
type served struct {
	config    *config.Node
	listeners map[string]*listener
}

// serving returns the listeners in force. Those that nodes use are always the ones in g.listeners.
func (g *Guard) serving() served {
	if g.owner != nil {
		return g.owner.serving()
	}
	if s := g.served.Load(); s != nil {
		return *s
	}
	return served{g.config, g.listeners}
}

// storeSettings are a listener's settings as they are at each lookup, so that a
// keyring follows a change of its stores' paths.
type storeSettings struct {
	guard    *Guard
	listener string
}

// current keeps to the first settings for a listener that is not served, or no longer.
func (s storeSettings) current() Settings {
	if now := s.guard.serving(); now.listeners[s.listener] != nil {
		return now.config.ListenerSettings(s.listener)
	}
	return s.guard.config.ListenerSettings(s.listener)
}

func (s storeSettings) Lookup(key string) (string, bool) { return s.current().Lookup(key) }

func (s storeSettings) Errorf(key, format string, args ...any) error {
	return s.current().Errorf(key, format, args...)
}

// Reconfigure checks a broker's changed listeners and stores, and returns the function
// that puts them in force.
func (g *Guard) Reconfigure(next *config.Node) (apply func(), err error) {
	now := g.serving()
	for _, l := range next.Listeners {
		if err := checkStoreFiles(now.config.ListenerSettings(l.Name), next.ListenerSettings(l.Name)); err != nil {
			return nil, err
		}
	}
	trial, err := newGuard(next, g.image, g.log, g.replays)
	if err != nil {
		return nil, err
	}
	listeners := map[string]*listener{}
	for _, l := range next.Listeners {
		kept := now.listeners[l.Name]
		switch {
		case kept != nil && now.config.Protocols[l.Name] != l.Protocol, g.listeners[l.Name] != nil && g.config.Protocols[l.Name] != l.Protocol:
			err = fmt.Errorf("the listener %s cannot change its protocol: add one of another name", l.Name)
		case kept != nil:
			listeners[l.Name], err = kept, g.checkNodeListener(trial, l)
		case g.listeners[l.Name] == nil && !trial.listeners[l.Name].authenticates && (g.clientsLogIn() || trial.clientsLogIn()):
			err = fmt.Errorf("clients must log in, and the new listener %s would serve anybody: give it a SASL protocol, or add it to the node's file", l.Name)
		default:
			listeners[l.Name] = trial.listeners[l.Name]
		}
		if err != nil {
			return nil, err
		}
	}
	return func() {
		trial.owner = g // before any handshake reads the stores of its listeners
		g.served.Store(&served{next, listeners})
	}, nil
}

// checkStoreFiles refuses a new path that could not be read to its end, such as a device's.
func checkStoreFiles(before, after Settings) error {
	for _, key := range []string{keystoreKey, truststoreKey} {
		if path := get(after, key); path != get(before, key) && path != "" {
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
				return after.Errorf(key, "name a file on the broker's machine")
			}
		}
	}
	return nil
}

// checkNodeListener refuses a change that would cut the broker off from the other nodes,
// or that their listener would have to enforce and cannot while it is open.
func (g *Guard) checkNodeListener(trial *Guard, l config.Listener) error {
	if !g.forNodes(l.Name) {
		return nil
	}
	before, after := g.listeners[l.Name], trial.listeners[l.Name]
	switch {
	case after.refusesAnonymous && !before.refusesAnonymous:
		return fmt.Errorf("the first listener with a login closes %s to anonymous peers, which takes a restart: add it to the node's file", l.Name)
	case after.ownUser != before.ownUser:
		return fmt.Errorf("the other nodes know this one as %q on the listener %s, and the new certificate is for %q", before.ownUser, l.Name, after.ownUser)
	case !usesTLS(l.Protocol) || trustsItself(g.serving().config.ListenerSettings(l.Name)) != nil:
		return nil
	}
	if err := trustsItself(trial.config.ListenerSettings(l.Name)); err != nil {
		return fmt.Errorf("nodes use the listener %s, and its trust store would not accept its own certificate; add the new authority to every node's first: %w", l.Name, err)
	}
	return nil
}

func trustsItself(s Settings) error {
	identity, err := loadIdentity(s)
	if err != nil {
		return err
	}
	trusted, err := loadTrust(s)
	if err != nil {
		return err
	}
	chain := make([]*x509.Certificate, len(identity.Certificate))
	for i, der := range identity.Certificate {
		if chain[i], err = x509.ParseCertificate(der); err != nil {
			return err
		}
	}
	return verifyServer(chain, trusted, "", true)
}
