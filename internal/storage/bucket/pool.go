package bucket

import (
	"io"
	"maps"
	"slices"
	"sync"
)

// Pool holds a node's stores, one for each URL, and watches their requests.
type Pool struct {
	open Opener

	mu     sync.Mutex
	stores map[string]*Watched
}

// NewPool returns a pool of the stores that open returns. Nil means real ones.
func NewPool(open Opener) *Pool {
	if open == nil {
		open = Open
	}
	return &Pool{open: open, stores: map[string]*Watched{}}
}

// Open is an Opener.
func (p *Pool) Open(url string) (Store, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stores[url] == nil {
		store, err := p.open(url)
		if err != nil {
			return nil, err
		}
		p.stores[url] = Watch(store)
	}
	return p.stores[url], nil
}

// Stores returns the stores that were opened, in the order of their URLs.
func (p *Pool) Stores() []*Watched {
	p.mu.Lock()
	defer p.mu.Unlock()
	var stores []*Watched
	for _, url := range slices.Sorted(maps.Keys(p.stores)) {
		stores = append(stores, p.stores[url])
	}
	return stores
}

// Close closes the stores' idle connections.
func (p *Pool) Close() {
	for _, w := range p.Stores() {
		if c, ok := w.store.(io.Closer); ok {
			_ = c.Close() // Nothing is buffered.
		}
	}
}
