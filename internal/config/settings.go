package config

import (
	"fmt"
	"strings"
)

// Settings is the text of the ssl.*, sasl.* and other keys that a listener can
// override, as one listener sees them.
type Settings struct {
	static   map[string]setting
	prefixes []string // the most specific first; the last is empty
}

// ListenerSettings returns the settings of the listener of that name.
func (n *Node) ListenerSettings(listener string) Settings {
	return Settings{n.layers.static, []string{listenerPrefix + strings.ToLower(listener) + ".", ""}}
}

// Mechanism returns the settings of one SASL mechanism on the listener.
func (s Settings) Mechanism(mechanism string) Settings {
	own := s.prefixes[0] + strings.ToLower(mechanism) + "."
	return Settings{s.static, append([]string{own}, s.prefixes...)}
}

// Get returns a key's value, or else its default.
func (s Settings) Get(name string) string {
	if found, ok := s.find(name); ok {
		return found.value
	}
	return scratchTable()[name].def
}

// Lookup returns a key's value, and whether it is set at all.
func (s Settings) Lookup(name string) (string, bool) {
	found, ok := s.find(name)
	return found.value, ok
}

// Errorf returns an error about a key that says where it was set and, unless
// it is a secret, to what. The message should be the cure.
func (s Settings) Errorf(name, format string, args ...any) error {
	found, ok := s.find(name)
	if !ok {
		return fmt.Errorf("%s%s is not set: %w", s.prefixes[0], name, fmt.Errorf(format, args...))
	}
	return found.errorf(format, args...)
}

func (s Settings) find(name string) (setting, bool) {
	for _, prefix := range s.prefixes {
		if found, ok := s.static[prefix+name]; ok {
			return found, true
		}
	}
	return setting{}, false
}

// Raw returns the node's start-up settings whose keys begin with prefix, with
// the prefix removed. The values may be secrets.
func (n *Node) Raw(prefix string) map[string]string {
	values := make(map[string]string)
	for name, s := range n.layers.static {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			values[rest] = s.value
		}
	}
	return values
}
