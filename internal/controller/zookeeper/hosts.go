package zookeeper

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

// lookupTimeout keeps a slow name server from using up the session's time.
const lookupTimeout = time.Second

func lookupHost(ctx context.Context, name string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return net.DefaultResolver.LookupHost(ctx, name)
}

// hosts takes every address of every server in turn, as one name may stand for the
// whole ensemble. The library's own provider looks names up once, so it would miss a
// server that moves, and forgets them, which would defeat TLS's check. After Init,
// only the goroutine that dials uses it.
type hosts struct {
	lookup  func(name string) ([]string, error)
	servers []server
	// targets are the addresses of this round.
	targets     []target
	next, tried int
}

type server struct {
	name, port string
	addresses  []string // from the last lookup that worked, or else the name
}

type target struct{ name, address string }

func (h *hosts) Init(servers []string) error {
	for _, s := range servers {
		name, port, err := net.SplitHostPort(s)
		if err != nil {
			return err
		}
		h.servers = append(h.servers, server{name, port, []string{name}})
	}
	h.next = rand.IntN(1 << 16) // Brokers spread over the ensemble.
	return nil
}

func (h *hosts) Len() int   { return max(len(h.targets), len(h.servers)) }
func (h *hosts) Connected() { h.tried = 0 }

func (h *hosts) Next() (address string, pause bool) {
	if pause = h.tried > 0 && h.tried == len(h.targets); pause || h.tried == 0 {
		h.startRound()
	}
	h.next, h.tried = (h.next+1)%len(h.targets), h.tried+1
	return h.targets[h.next].address, pause
}

// name returns the server's name for the address that Next gave last.
func (h *hosts) name() string { return h.targets[h.next].name }

func (h *hosts) startRound() {
	var lookups sync.WaitGroup
	for i, s := range h.servers {
		lookups.Go(func() {
			if found, err := h.lookup(s.name); err == nil && len(found) > 0 {
				h.servers[i].addresses = slices.Sorted(slices.Values(found)) // Name servers rotate them.
			}
		})
	}
	lookups.Wait()
	h.targets, h.tried = nil, 0
	for _, s := range h.servers {
		for _, address := range s.addresses {
			h.targets = append(h.targets, target{s.name, net.JoinHostPort(address, s.port)})
		}
	}
}
