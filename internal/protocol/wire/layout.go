package wire

import (
	"bytes"
	"encoding/binary"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Layout is the encoding of one version of one request, in enough detail to count
// its entries without decoding them. An entry can be two bytes on the wire and a
// hundred in memory, so a limit on bytes alone is not enough.
//
// kmsg publishes no schema. A layout is learnt from its encoder instead, by
// changing each field in turn and seeing what happens to the bytes.
type Layout struct {
	flexible bool
	root     field
}

// field is a fixed size, a length and that many bytes, an array, a struct, or
// a marker of null and perhaps a struct.
type field struct {
	kind    reflect.Kind // Int for any fixed size, String, Slice, Struct or Pointer
	size    int          // the fixed size, or that of the length when not flexible
	members []field      // of a struct; of an array or pointer, its one element
}

// NewLayout learns the layout of a request that kmsg knows.
func NewLayout(key, version int16) *Layout {
	req := kmsg.RequestForKey(key)
	req.SetVersion(version)
	root, _ := layoutProbe{req}.learn(reflect.ValueOf(req).Elem())
	return &Layout{req.IsFlexible(), root}
}

type layoutProbe struct{ req kmsg.Request }

// growth returns how many bytes the request gains when v is set to value, and
// whether it changes at all. It leaves v as it was.
func (l layoutProbe) growth(v, value reflect.Value) (int, bool) {
	old := reflect.New(v.Type()).Elem()
	old.Set(v)
	defer v.Set(old)
	before := l.req.AppendTo(nil)
	v.Set(value.Convert(v.Type()))
	after := l.req.AppendTo(nil)
	return len(after) - len(before), !bytes.Equal(before, after)
}

// learn describes v, a part of the request. It returns false if this version has
// no such field, or keeps it among the tags. A tag shows itself by needing more
// room than its value.
func (l layoutProbe) learn(v reflect.Value) (field, bool) {
	var sample any
	f, wantGrowth := field{kind: reflect.Int, size: int(v.Type().Size())}, 0
	switch v.Kind() {
	case reflect.Struct:
		return l.learnStruct(v)
	case reflect.Slice:
		if v.Type() != reflect.TypeFor[[]byte]() {
			return l.learnArray(v)
		}
		f, wantGrowth, sample = field{kind: reflect.String, size: 4}, 1, []byte{1}
	case reflect.Pointer:
		if v.Type() != reflect.TypeFor[*string]() {
			return l.learnNullable(v)
		}
		f, wantGrowth, sample = field{kind: reflect.String, size: 2}, 1, new("x")
	case reflect.String:
		f, wantGrowth, sample = field{kind: reflect.String, size: 2}, 1, v.String()+"x"
	case reflect.Bool:
		sample = !v.Bool()
	case reflect.Array:
		sample = [16]byte{1}
	default:
		sample = 77 // No field's default.
	}
	grown, present := l.growth(v, reflect.ValueOf(sample))
	return f, present && grown == wantGrowth
}

func (l layoutProbe) learnStruct(v reflect.Value) (field, bool) {
	f := field{kind: reflect.Struct}
	for i := range v.NumField() {
		isVersion := i == 0 && v.Addr().Interface() == l.req
		if isVersion || v.Field(i).Type() == reflect.TypeFor[kmsg.Tags]() {
			continue
		}
		if member, ok := l.learn(v.Field(i)); ok {
			f.members = append(f.members, member)
		}
	}
	return f, len(f.members) > 0
}

func (l layoutProbe) learnNullable(v reflect.Value) (field, bool) {
	v.Set(reflect.New(v.Type().Elem()))
	defer v.SetZero()
	target, ok := l.learnStruct(v.Elem())
	return field{kind: reflect.Pointer, members: []field{target}}, ok
}

func (l layoutProbe) learnArray(v reflect.Value) (field, bool) {
	two := reflect.MakeSlice(v.Type(), 2, 2)
	for i := range 2 {
		if element, ok := two.Index(i).Addr().Interface().(interface{ Default() }); ok {
			element.Default()
		}
	}
	first, present := l.growth(v, two.Slice(0, 1))
	if both, _ := l.growth(v, two); !present || both != 2*first {
		return field{}, false
	}
	v.Set(two.Slice(0, 1))
	defer v.SetZero()
	element, _ := l.learn(v.Index(0))
	return field{kind: reflect.Slice, size: 4, members: []field{element}}, true
}

// Entries returns how many array elements decoding body would allocate. A tag
// counts as one more than its bytes, as it may hold arrays itself. The answer is
// never too low, even for a malformed body, and never above the body's length.
//
// It also returns the length of the longest string that is not in a tag.
func (l *Layout) Entries(body []byte) (entries, longestString int) {
	c := entryCounter{flexible: l.flexible, rest: body}
	c.walk(&l.root)
	return min(c.entries, len(body)), c.longest
}

type entryCounter struct {
	flexible bool
	rest     []byte
	entries  int
	longest  int
}

func (c *entryCounter) walk(f *field) {
	switch f.kind {
	case reflect.String:
		if n := len(c.skip(c.length(f.size))); f.size == 2 { // and not bytes
			c.longest = max(c.longest, n)
		}
	case reflect.Slice:
		c.array(c.length(f.size), &f.members[0])
	case reflect.Pointer:
		if marker := c.skip(1); len(marker) > 0 && int8(marker[0]) != -1 {
			c.walk(&f.members[0])
		}
	case reflect.Struct:
		for i := range f.members {
			c.walk(&f.members[i])
		}
		if c.flexible {
			c.tags()
		}
	default:
		c.skip(f.size)
	}
}

func (c *entryCounter) array(count int, element *field) {
	count = min(count, len(c.rest))
	c.entries += count
	for ; count > 0 && len(c.rest) > 0; count-- {
		c.walk(element)
	}
}

func (c *entryCounter) tags() {
	for count := c.uvarint(); count > 0 && len(c.rest) > 0; count-- {
		c.uvarint()
		c.entries += 1 + len(c.skip(c.uvarint()))
	}
}

func (c *entryCounter) skip(n int) []byte {
	n = min(n, len(c.rest))
	skipped := c.rest[:n]
	c.rest = c.rest[n:]
	return skipped
}

// length reads the length of a string, bytes or an array. Null counts as zero.
func (c *entryCounter) length(size int) int {
	if c.flexible {
		return max(0, int(int32(c.uvarint())-1))
	}
	var n int32
	for _, b := range c.skip(size) {
		n = n<<8 | int32(b)
	}
	if size == 2 {
		n = int32(int16(n))
	}
	return max(0, int(n))
}

func (c *entryCounter) uvarint() int {
	value, n := binary.Uvarint(c.rest)
	if n <= 0 || value > 1<<32-1 {
		c.rest = nil // Decoding stops here too.
		return 0
	}
	c.skip(n)
	return int(value)
}
