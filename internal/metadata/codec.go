package metadata

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
)

// codec either appends fields to data or reads them from it. One description of
// a record serves both directions, so they cannot drift apart. When writing, it
// never stores through the pointers that it is given.
type codec struct {
	data    []byte
	version byte // of the record at hand
	reading bool
	failed  bool
}

// since reports whether the record has the fields that a cluster level added.
func (c *codec) since(level int16) bool { return c.version >= recordVersion(level) }

func (c *codec) fail() { c.data, c.failed = nil, true }

func (c *codec) take(n int) []byte {
	if n > len(c.data) {
		c.fail()
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

func integer[T ~int | ~int8 | ~int16 | ~int32 | ~int64](c *codec, v *T) {
	if !c.reading {
		c.data = binary.AppendVarint(c.data, int64(*v))
		return
	}
	wide, n := binary.Varint(c.data)
	if n <= 0 || int64(T(wide)) != wide {
		c.fail()
		return
	}
	*v, c.data = T(wide), c.data[n:]
}

// length codes a count. Every element takes a byte at least, so a count that
// is read is never more than the bytes that are left.
func (c *codec) length(n int) int {
	integer(c, &n)
	if c.reading && (c.failed || n < 0 || n > len(c.data)) {
		c.fail()
		return 0
	}
	return n
}

func (c *codec) flag(v *bool) {
	var n int8
	if *v {
		n = 1
	}
	if integer(c, &n); c.reading {
		*v = n != 0
	}
}

// flags codes up to seven in one number, the first as its lowest bit.
func (c *codec) flags(all ...*bool) {
	var n int8
	for bit, v := range all {
		if *v {
			n |= 1 << bit
		}
	}
	if integer(c, &n); c.reading {
		for bit, v := range all {
			*v = n&(1<<bit) != 0
		}
	}
}

func (c *codec) float(v *float64) {
	bits := int64(math.Float64bits(*v))
	if integer(c, &bits); c.reading {
		*v = math.Float64frombits(uint64(bits))
	}
}

func (c *codec) id(v *[16]byte) {
	if c.reading {
		copy(v[:], c.take(len(v)))
	} else {
		c.data = append(c.data, v[:]...)
	}
}

func (c *codec) text(v *string) {
	if n := c.length(len(*v)); c.reading {
		*v = string(c.take(n))
	} else {
		c.data = append(c.data, *v...)
	}
}

func (c *codec) bytes(v *[]byte) {
	if n := c.length(len(*v)); c.reading {
		*v = append([]byte(nil), c.take(n)...)
	} else {
		c.data = append(c.data, *v...)
	}
}

func list[T any](c *codec, v *[]T, element func(*codec, *T)) {
	if n := c.length(len(*v)); c.reading && n > 0 {
		*v = make([]T, n)
	}
	for i := range *v {
		element(c, &(*v)[i])
	}
}

// brokerLists codes each list as list does. They are most of the metadata, so it spares the
// call for each element, and a list that equals the first, as most ISRs do, shares its memory.
func (c *codec) brokerLists(lists ...*[]int32) {
	if !c.reading {
		data := c.data
		for _, ids := range lists {
			data = binary.AppendVarint(data, int64(len(*ids)))
			for _, id := range *ids {
				data = binary.AppendVarint(data, int64(id))
			}
		}
		c.data = data
		return
	}
	read := make([]int32, 0, 8)
	for _, ids := range lists {
		if len(c.data) > 0 && c.data[0] == 0 { // Most lists are empty.
			c.data = c.data[1:]
			continue
		}
		read = read[:0]
		for range c.length(0) {
			var id int32
			integer(c, &id)
			read = append(read, id)
		}
		switch {
		case len(read) == 0:
		case slices.Equal(read, *lists[0]):
			*ids = *lists[0]
		default:
			*ids = make([]int32, len(read))
			copy(*ids, read)
		}
	}
}

func dictionary[V any](c *codec, v *map[string]V, value func(*codec, *V)) {
	n := c.length(len(*v))
	if !c.reading {
		for _, key := range slices.Sorted(maps.Keys(*v)) {
			c.text(&key)
			value(c, new((*v)[key]))
		}
		return
	}
	if n > 0 {
		*v = map[string]V{}
	}
	for ; n > 0 && !c.failed; n-- {
		var key string
		var element V
		c.text(&key)
		value(c, &element)
		(*v)[key] = element
	}
}
