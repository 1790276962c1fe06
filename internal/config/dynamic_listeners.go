package config

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// listenerListKeys together say which listeners a broker has.
func listenerListKeys() []string { return []string{"listeners", advertisedKey, protocolMapKey} }

// storeKey reports whether a key names one listener's TLS store, or its type.
func storeKey(name string) bool {
	base := withoutListener(name)
	rest := strings.TrimPrefix(name, listenerPrefix)
	listener, _, _ := strings.Cut(rest, ".")
	return rest == strings.ToLower(listener)+"."+base &&
		slices.Contains([]string{"ssl.keystore.location", "ssl.keystore.type", "ssl.truststore.location", "ssl.truststore.type"}, base)
}

// ListenerChanges returns those of a broker's dynamic settings that WithListeners applies.
func ListenerChanges(settings map[string]string) map[string]string {
	changes := maps.Clone(settings)
	maps.DeleteFunc(changes, func(name, _ string) bool { return !storeKey(name) && !slices.Contains(listenerListKeys(), name) })
	return changes
}

// checkDynamicTLS is checkDynamic for a key that begins with "ssl.", after any listener's prefix.
func checkDynamicTLS(k key, name, text string, perBroker bool) error {
	switch {
	case storeKey(name) && perBroker:
		if err := k.field.parse(text); err != nil {
			return invalidValue(kerr.InvalidRequest, name, text, err)
		}
		return nil
	case storeKey(listenerPrefix + "any." + k.name):
		return errcode.New(kerr.InvalidRequest, "Cannot update these configs dynamically: %s. Set it for one broker and one listener, in lower case, as listener.name.<listener>.%s.",
			printable(name), k.name)
	case k.sensitive():
		return errcode.New(kerr.InvalidRequest, "Cannot update these configs dynamically: %s. Secrets are not kept in the metadata: "+
			"give the new store the password that the node's file has, or change that and restart the node.", printable(name))
	}
	return errcode.New(kerr.InvalidRequest, "Cannot update these configs dynamically: %s. Set it in the node's file and restart the node.", printable(name))
}

// WithListeners returns a broker's start-up configuration as it would be with the
// ListenerChanges in its file. The listeners that nodes use cannot change, except for their stores.
func (n *Node) WithListeners(changes map[string]string) (*Node, error) {
	next := *n
	next.layers.static = maps.Clone(n.layers.static)
	for name, text := range changes {
		next.layers.static[name] = newSetting(name, text, "")
	}
	l := loader{draft: draft{Node: &next}, written: next.layers.static}
	keys := newTable(&l.draft)
	for _, name := range listenerListKeys() {
		text := keys[name].def
		if s, ok := next.layers.static[name]; ok {
			text = s.value
		}
		l.check(keys[name].field.parse(text))
	}
	if len(l.errs) == 0 {
		l.resolveListeners()
	}
	for _, name := range append([]string{n.InterBrokerListener}, n.ControllerListeners...) {
		before, _ := n.Listener(name)
		if after, _ := next.Listener(name); len(l.errs) == 0 && after != before {
			l.failf("listeners", "leave %s as it is: a listener that nodes use changes only with a restart", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		listener, _, _ := strings.Cut(strings.TrimPrefix(name, listenerPrefix), ".")
		if _, served := next.Listener(strings.ToUpper(listener)); len(l.errs) == 0 && storeKey(name) && !served {
			l.failf(name, "delete it, or correct the listener's name: the broker has none of that name")
		}
	}
	if len(l.errs) > 0 {
		return nil, errors.Join(l.errs...)
	}
	return &next, nil
}
