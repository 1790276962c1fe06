// Package cleaner decides what compaction keeps of a log. It does no I/O and no
// locking: a Pass is shown the new batches to learn their keys, and then all
// batches, oldest first, to filter them.
package cleaner

import (
	"hash/maphash"
	"math"
	"math/bits"
)

// slot is 128 bits of a key's hash and the key's latest offset. The hash's seeds
// are random, so nobody can craft a key that displaces another's.
type slot struct {
	hash [4]uint32
	// delta is the offset, counted from one before the map's base. Zero marks a free slot.
	delta uint32
}

const slotSize = 20

// offsetMap is a hash table of fixed size, from keys to their latest offsets.
type offsetMap struct {
	seeds [2]maphash.Seed
	slots []slot
	free  int // how many more keys fit
	base  int64
	// release frees the slots, after which the map must not be used.
	release func()
}

// newOffsetMap returns a map for offsets from base on, with room for so many keys if
// the bytes allow. It leaves an eighth of them for reading and writing batches.
func newOffsetMap(base, keys, bytes int64) *offsetMap {
	n := max(min((bytes-bytes/8)/slotSize, 2*min(keys, bytes)+2), 2)
	m := &offsetMap{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, free: int(n * 9 / 10), base: base}
	m.slots, m.release = allocate(int(n))
	return m
}

// find returns the key's slot, or the free one where it belongs, and its hash.
func (m *offsetMap) find(key []byte) (*slot, [4]uint32) {
	a, b := maphash.Bytes(m.seeds[0], key), maphash.Bytes(m.seeds[1], key)
	hash := [4]uint32{uint32(a), uint32(a >> 32), uint32(b), uint32(b >> 32)}
	i, _ := bits.Mul64(a, uint64(len(m.slots)))
	for m.slots[i].delta != 0 && m.slots[i].hash != hash {
		if i++; i == uint64(len(m.slots)) {
			i = 0
		}
	}
	return &m.slots[i], hash
}

// put records a key's offset, and reports whether there was room.
func (m *offsetMap) put(key []byte, offset int64) bool {
	s, hash := m.find(key)
	if s.delta == 0 && m.free == 0 || offset-m.base >= math.MaxUint32 {
		return false
	}
	if s.delta == 0 {
		m.free--
	}
	*s = slot{hash, uint32(offset - m.base + 1)}
	return true
}

// superseded reports whether the key has a record after the offset.
func (m *offsetMap) superseded(key []byte, offset int64) bool {
	s, _ := m.find(key)
	return s.delta != 0 && m.base+int64(s.delta)-1 > offset
}
