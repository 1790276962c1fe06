package auth

import (
	"crypto/x509"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// Expiry is when a certificate in one of a listener's stores stops being valid.
type Expiry struct {
	Listener string
	Store    string // "keystore" or "truststore"
	Subject  string
	NotAfter time.Time
}

// maxAuthorities tells a cluster's own trust store from a system's bundle. Of a bundle,
// only the authorities of the node's own certificates are of interest.
const maxAuthorities = 20

// watchedStores follow the same files as the keyrings of the handshakes.
type watchedStores struct {
	mu         sync.Mutex // never held across I/O
	byListener map[string]*keyring
}

func (g *Guard) watch(listener string) *keyring {
	w := &g.watched
	w.mu.Lock()
	ring := w.byListener[listener]
	w.mu.Unlock()
	if ring != nil {
		return ring
	}
	ring, err := newKeyring(storeSettings{g, listener}, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byListener == nil {
		w.byListener = map[string]*keyring{}
	}
	w.byListener[listener] = ring
	return ring
}

// Expiries lists the certificates of the listeners that the node serves or dials with TLS.
func (g *Guard) Expiries() (all []Expiry) {
	cfg := g.serving().config
	names := slices.Clone(cfg.ControllerListeners)
	for _, l := range cfg.Listeners {
		names = append(names, l.Name)
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return !usesTLS(cfg.Protocols[name]) }); cfg.HTTP.TLS {
		names = append(names, "HTTP")
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if ring := g.watch(name); ring != nil {
			own, trusted := ring.current().certificates()
			all = slices.Concat(all, expiries(name, "keystore", own), expiries(name, "truststore", trusted))
		}
	}
	return all
}

func (k *keys) certificates() (own, trusted []*x509.Certificate) {
	if k.identity != nil {
		for _, der := range k.identity.Certificate {
			if c, err := x509.ParseCertificate(der); err == nil {
				own = append(own, c)
			}
		}
	}
	for _, authority := range k.authorities {
		signed := func(c *x509.Certificate) bool { return slices.Equal(c.RawIssuer, authority.RawSubject) }
		if len(k.authorities) <= maxAuthorities || slices.ContainsFunc(own, signed) {
			trusted = append(trusted, authority)
		}
	}
	return own, trusted
}

// expiries has one entry for each subject. A trust store accepts the latest of a subject's
// certificates, while a chain fails with its first.
func expiries(listener, store string, certificates []*x509.Certificate) (list []Expiry) {
	for _, c := range certificates {
		e := Expiry{listener, store, c.Subject.String(), c.NotAfter}
		switch i := slices.IndexFunc(list, func(known Expiry) bool { return known.Subject == e.Subject }); {
		case i < 0:
			list = append(list, e)
		case e.NotAfter.After(list[i].NotAfter) == (store == "truststore"):
			list[i] = e
		}
	}
	return list
}
