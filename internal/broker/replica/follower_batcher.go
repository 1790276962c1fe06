package replica

import "slices"

// ackBatcher lets the followers whose flushes end together share one request to each leader, which
// is sent on the flushing goroutine. Its zero value is ready for one goroutine to use.
type ackBatcher struct{ held []*fetcher }

// hold keeps what falls due on a fetcher from waking its sender, until dispatch.
func (b *ackBatcher) hold(f *fetcher) {
	if slices.Contains(b.held, f) {
		return
	}
	b.held = append(b.held, f)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holds++
}

// dispatch sends what fell due meanwhile. It never waits for the network.
func (b *ackBatcher) dispatch() {
	for _, f := range b.held {
		f.mu.Lock()
		f.holds--
		conn, due := f.serving, len(f.due) > 0 && !f.receiving
		f.mu.Unlock()
		if due && (conn == nil || !conn.trySend()) {
			f.wake.raise()
		}
	}
	clear(b.held)
	b.held = b.held[:0]
}
