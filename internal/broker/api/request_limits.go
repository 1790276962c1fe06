package api

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// A request of up to maxUncountedEntries is too small to be worth counting or queueing.
const maxUncountedEntries = 4096

// layouts returns, by version, what counts the entries of an API's requests.
func layouts(key, newest int16) []func() *wire.Layout {
	byVersion := make([]func() *wire.Layout, newest+1)
	for version := range newest + 1 {
		byVersion[version] = sync.OnceValue(func() *wire.Layout { return wire.NewLayout(key, version) })
	}
	return byVersion
}

// reserveEntries bounds what decoding and answering can allocate, which follows
// a request's array entries and not its bytes: both for one request and for all
// that are being handled. Call releaseEntries afterwards.
func (c *call) reserveEntries(layout func() *wire.Layout) error {
	limit := c.config.Network.MaxRequestPartitions
	if len(c.req.Body) <= min(maxUncountedEntries, limit) {
		return nil
	}
	entries, longestString := layout().Entries(c.req.Body)
	// Kafka refuses these too. kmsg decodes one but leaves it out when it encodes, which
	// would make a record or a reply that repeats it unreadable.
	if longestString > math.MaxInt16 {
		return fmt.Errorf("it has a string of %d bytes, above the limit of %d", longestString, math.MaxInt16)
	}
	if entries > limit {
		return fmt.Errorf("it lists %d topics, partitions or other entries, above the limit of %d (tidemark.max.request.partitions)", entries, limit)
	}
	if entries <= maxUncountedEntries {
		return nil
	}
	err := c.entries.Acquire(c.req.Conn.Context(), int64(entries))
	if err == nil {
		c.reserved = int64(entries)
	}
	return err
}

// releaseEntries may be called early by a handler that is about to wait for as
// long as its client likes.
func (c *call) releaseEntries() {
	if c.reserved > 0 {
		c.entries.Release(c.reserved)
		c.reserved = 0
	}
}

// seenSet finds the entries that a request has listed before. Answering those
// again would let a short request draw a reply of gigabytes.
type seenSet[K comparable] map[K]bool

func (r seenSet[K]) seen(key K) bool {
	repeated := r[key]
	r[key] = true
	return repeated
}

// distinct drops repeated names, which would multiply the reply for nothing.
func distinct(names []string) []string {
	return slices.DeleteFunc(names, seenSet[string]{}.seen)
}
