package wire

import (
	"math/bits"
	"sync"
)

// Buffers of 1 KiB to 4 MiB are pooled, by powers of two.
const (
	minBufferBits = 10
	maxBufferBits = 22
)

var buffers [maxBufferBits - minBufferBits + 1]sync.Pool

// buffer boxes a slice so that pooling it does not allocate.
type buffer struct{ bytes []byte }

// bufferSize returns the size of the buffer that getBuffer(n) returns.
func bufferSize(n int) int {
	if n > 1<<maxBufferBits {
		return n
	}
	return 1 << max(minBufferBits, bits.Len(uint(n-1)))
}

func poolFor(size int) *sync.Pool {
	if size > 1<<maxBufferBits {
		return nil
	}
	return &buffers[bits.Len(uint(size-1))-minBufferBits]
}

func getBuffer(n int) *buffer {
	size := bufferSize(n)
	if pool := poolFor(size); pool != nil {
		if b, ok := pool.Get().(*buffer); ok {
			return b
		}
	}
	return &buffer{make([]byte, size)}
}

func (b *buffer) release() {
	if pool := poolFor(len(b.bytes)); pool != nil {
		pool.Put(b)
	}
}
