package replica

const (
	// maxBatcherLoad is the load after which a batcher takes no more. A larger burst
	// is worth waking other goroutines for, which then work beside the writer.
	maxBatcherLoad = 256 << 10
	// appendLoad is what an append counts for, beyond its bytes.
	appendLoad = 4 << 10
)

// AppendBatcher is group commit for a burst of appends: they share one response to
// each follower and one fsync, both started on the writer's goroutine. Its zero value
// is ready for one goroutine to use.
//
// Call Dispatch before waiting for anything. Timers make up for a writer that is
// stuck, but only after replica.fetch.wait.max.ms.
type AppendBatcher struct {
	load      int
	sessions  []*fetchSession
	unflushed []*Partition
}

// accept returns the batcher, or nil if there is none or the append does not fit.
func (b *AppendBatcher) accept(bytes int) *AppendBatcher {
	if b != nil {
		if b.load += appendLoad + bytes; b.load > maxBatcherLoad {
			return nil
		}
	}
	return b
}

// Dispatch sends and flushes what was appended since the last call.
func (b *AppendBatcher) Dispatch() {
	for _, s := range b.sessions {
		s.respondInline()
	}
	startFlushes(b.unflushed)
	clear(b.sessions)
	clear(b.unflushed)
	b.load, b.sessions, b.unflushed = 0, b.sessions[:0], b.unflushed[:0]
}
