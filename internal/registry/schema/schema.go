// Package schema parses Avro, Protobuf and JSON Schema, says whether one schema
// reads the data of another, and converts a schema's data to and from JSON.
//
// It reads no file and no URL: all that a schema refers to is passed in. A
// Schema is immutable, and safe for concurrent use.
package schema

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Type is a schema language, named as in the REST API.
type Type string

// The types.
const (
	Avro     Type = "AVRO"
	Protobuf Type = "PROTOBUF"
	JSON     Type = "JSON"
)

const (
	// MaxBytes bounds the text of one schema.
	MaxBytes = 2 << 20
	// MaxDepth bounds the nesting of brackets in a schema, and in JSON data.
	MaxDepth = 256
	// maxNameBytes bounds a name with its namespace, and a URL. What encloses a
	// declaration is repeated in the full name of each.
	maxNameBytes = 1024
	// maxProblems bounds what one comparison reports.
	maxProblems = 20
)

var (
	errTooLarge = fmt.Errorf("it is larger than the limit of %d bytes; split it, and use references", MaxBytes)
	errTooDeep  = fmt.Errorf("it nests deeper than the limit of %d levels", MaxDepth)
	errLongName = fmt.Errorf("a full name or URL is longer than the limit of %d bytes", maxNameBytes)
	errExpands  = errors.New("the names of its fields would make its JSON over 1000 times its size")
)

// maxNamesIn bounds the bytes of all names in the JSON for some data. A value of
// one byte can bring every name in the schema with it.
func maxNamesIn(data []byte) int { return 16<<20 + 1000*len(data) }

// Import is the text of a schema that another refers to by Name: an Avro type's
// name, a Protobuf import's path, or the URL in a $ref.
type Import struct{ Name, Text string }

// Problem is one reason why a reader's schema cannot read a writer's data.
type Problem struct {
	// Path names the field. It is empty for the schema as a whole.
	Path string
	Rule string
}

func (p Problem) String() string {
	if p.Path == "" {
		return p.Rule
	}
	return p.Path + ": " + p.Rule
}

// Schema is a parsed schema with its imports.
type Schema struct {
	Type Type
	// Text is the canonical text, which is the same for any layout of the source.
	Text string

	format format
}

// format is what each schema language implements.
type format interface {
	text(normalize bool) (string, error)
	reads(writer format, lenient bool) []Problem
	decode(data []byte) ([]byte, error)
	encode(dst, value []byte, message string) ([]byte, error)
}

// Parse parses a schema. Imports holds all that it refers to, directly or not,
// each after those that it refers to itself.
func Parse(t Type, text string, imports []Import) (*Schema, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	switch {
	case len(text) > MaxBytes:
		return nil, errTooLarge
	case strings.TrimSpace(text) == "":
		return nil, errors.New("it is empty")
	case !utf8.ValidString(text):
		return nil, errors.New("it is not UTF-8")
	}
	s := &Schema{Type: t}
	var err error
	switch t {
	case Avro:
		s.format, err = parseAvro(text, imports)
	case Protobuf:
		s.format, err = parseProtobuf(text, imports)
	case JSON:
		s.format, err = parseJSONSchema(text, imports)
	default:
		err = fmt.Errorf("its type %.40q is not %s, %s or %s", t, Avro, JSON, Protobuf)
	}
	if err != nil {
		return nil, err
	}
	if s.Text, err = bounded(s.format.text(false)); err != nil {
		return nil, err
	}
	return s, nil
}

// Normalized returns the canonical text with everything whose order has no
// meaning sorted.
func (s *Schema) Normalized() (string, error) { return bounded(s.format.text(true)) }

// bounded refuses a text that has grown too large to be parsed again.
func bounded(text string, err error) (string, error) {
	if err == nil && len(text) > MaxBytes {
		return "", errTooLarge
	}
	return text, err
}

// Reads returns why s cannot read all data written with writer, or nothing if it
// can. Lenient is compatibilityPolicy=LENIENT, which only JSON Schema heeds.
func (s *Schema) Reads(writer *Schema, lenient bool) []Problem {
	if s.Type != writer.Type {
		return []Problem{{Rule: fmt.Sprintf("the reader's schema is %s and the writer's is %s", s.Type, writer.Type)}}
	}
	return s.format.reads(writer.format, lenient)
}

// Decode turns the bytes that follow a record's schema id into one line of JSON.
func (s *Schema) Decode(data []byte) ([]byte, error) { return s.format.decode(data) }

// Encode appends to dst the bytes that follow the schema id in a record with a
// JSON value. Message names a Protobuf message; left empty, it is the first.
func (s *Schema) Encode(dst, value []byte, message string) ([]byte, error) {
	return s.format.encode(dst, value, message)
}

// join extends a dotted name.
func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

// pathTo extends the path of a property, for messages. Only the end of a long one is kept.
func pathTo(path, name string) string {
	end := func(s string) string {
		if len(s) <= maxNameBytes {
			return s
		}
		return "..." + strings.ToValidUTF8(s[len(s)-maxNameBytes/2:], "")
	}
	return join(end(path), end(name))
}
