// Package serde reads and writes the prefix by which a record names its schema,
// as Confluent's serializers do, and turns such records into JSON.
//
//	0 | id (4 bytes) | data
//
// Newer serializers can put the prefix in a header, and there use a GUID:
//
//	1 | GUID (16 bytes)
package serde

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/schema"
)

// Part is "key" or "value".
type Part string

// The parts of a record that can have a schema.
const (
	Key   Part = "key"
	Value Part = "value"
)

// Subject returns the subject that serializers use by default.
func (p Part) Subject(topic string) string { return topic + "-" + string(p) }

// Header returns the name of the header that may hold the prefix.
func (p Part) Header() string {
	if p == Key {
		return "__key_schema_id"
	}
	return "__value_schema_id"
}

// Ref names a schema by its GUID or, if that is zero, by its id.
type Ref struct {
	ID   int32
	GUID registry.GUID
}

func (r Ref) String() string {
	if r.GUID != (registry.GUID{}) {
		return "GUID " + r.GUID.String()
	}
	return fmt.Sprint("id ", r.ID)
}

// In returns the versions that have the schema, as a client of a subject means it.
func (r Ref) In(state *registry.State, subject string) registry.Holders {
	if r.GUID != (registry.GUID{}) {
		return state.ByGUID(r.GUID)
	}
	return state.ByID(r.ID, subject)
}

// AppendPrefix starts a key or value that has the schema with an id.
func AppendPrefix(dst []byte, id int32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0), uint32(id))
}

// RefOf returns the schema that a key or value names. Header is the value of its
// Part.Header, or nil. Rest is what follows the prefix, wherever that was.
func RefOf(data, header []byte) (ref Ref, rest []byte, ok bool) {
	if len(header) > len(ref.GUID) && header[0] == 1 {
		rest = header[1+copy(ref.GUID[:], header[1:]):]
		return ref, rest, ref != Ref{}
	}
	if header != nil {
		data = header
	}
	if len(data) < 5 || data[0] != 0 {
		return ref, nil, false
	}
	ref.ID = int32(binary.BigEndian.Uint32(data[1:]))
	return ref, data[5:], ref.ID > 0
}

// maxKnown bounds what a Decoder remembers.
const maxKnown = 1000

// ErrMismatch is for data that names a schema, and does not fit it.
var ErrMismatch = errors.New("it does not fit its schema")

// Found is a schema, or zero if the registry lacks it.
type Found struct {
	Schema *schema.Schema
	// Subject has the schema. It is the one that was asked for, if that does.
	Subject string
}

// Decoder turns keys and values into JSON. It is not safe for concurrent use.
type Decoder struct {
	// Load finds a schema as a client of a subject means it.
	Load func(ref Ref, subject string) (Found, error)

	known map[use]loaded
}

type use struct {
	Ref
	subject string
}

type loaded struct {
	Found
	err error
}

// Decode returns nil, and no error, for data that names no schema that the registry has.
func (d *Decoder) Decode(topic string, part Part, data, header []byte) ([]byte, error) {
	ref, rest, ok := RefOf(data, header)
	if !ok || data == nil {
		return nil, nil
	}
	key := use{ref, part.Subject(topic)}
	found, ok := d.known[key]
	if !ok {
		if d.known == nil || len(d.known) == maxKnown {
			d.known = map[use]loaded{}
		}
		found.Found, found.err = d.Load(ref, key.subject)
		d.known[key] = found
	}
	switch {
	case found.Schema == nil:
		return nil, found.err
	case header != nil:
		rest = slices.Concat(rest, data)
	case len(data) == 8 && found.Subject != key.subject:
		return nil, nil // A number from Kafka's LongSerializer looks like a prefix and three bytes.
	}
	text, err := found.Schema.Decode(rest)
	if err != nil {
		return nil, fmt.Errorf("%w, which has the %v: %w", ErrMismatch, ref, err)
	}
	return text, nil
}
