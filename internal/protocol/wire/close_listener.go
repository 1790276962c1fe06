package wire

import (
	"errors"
	"maps"
	"net"
	"slices"
)

// CloseListener stops serving l, and closes the connections of the listener of that name.
func (s *Server) CloseListener(l net.Listener, name string) {
	l.Close()
	s.mu.Lock()
	s.listeners = slices.DeleteFunc(s.listeners, func(other net.Listener) bool { return other == l })
	conns := slices.Collect(maps.Keys(s.conns))
	s.mu.Unlock()
	for _, c := range conns {
		if c.Listener == name {
			c.Close(errors.New("its listener was removed"))
		}
	}
}
