package remote

import (
	"sync"
	"sync/atomic"
)

// Buffers come in multiples of bufferStep, and are reused up to bufferSizes of those.
const (
	bufferStep  = 128 << 10
	bufferSizes = 64
)

// buffers reuses the memory of evicted chunks. Filling new memory takes about three times the processor
// time, for the page faults, and leaves as much garbage as was read.
type buffers [bufferSizes + 1]sync.Pool

// buffer holds a chunk. It is reused once the cache and every reader have released it. If one never
// does, it is left to the garbage collector.
type buffer struct {
	data    []byte
	holders atomic.Int32
	pool    *sync.Pool // nil if it is too large to be reused
}

// bufferBytes returns the memory that a buffer of some length takes.
func bufferBytes(length int64) int64 { return (length + bufferStep - 1) / bufferStep * bufferStep }

// get returns a buffer with one holder, and any content.
func (bs *buffers) get(length int64) (b *buffer) {
	var pool *sync.Pool
	size := bufferBytes(length)
	if size/bufferStep <= bufferSizes {
		pool = &bs[size/bufferStep]
		b, _ = pool.Get().(*buffer)
	}
	if b == nil {
		b = &buffer{data: make([]byte, size), pool: pool}
	}
	b.data = b.data[:length]
	b.holders.Store(1)
	return b
}

func (b *buffer) release() {
	if b.holders.Add(-1) == 0 && b.pool != nil {
		b.pool.Put(b)
	}
}

// hold adds a holder. The caller must be one.
func (b *buffer) hold() *Chunk {
	b.holders.Add(1)
	c := &Chunk{batches: b.data}
	c.buffer.Store(b)
	return c
}

// Chunk is one reader's hold on verified batches in the cache.
type Chunk struct {
	batches []byte
	buffer  atomic.Pointer[buffer]
}

// Release lets the batches' memory be reused. Only the first call counts.
func (c *Chunk) Release() {
	if b := c.buffer.Swap(nil); b != nil {
		b.release()
	}
}
