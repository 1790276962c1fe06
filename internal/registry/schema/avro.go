package schema

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/avro"
)

// maxEmptyValues bounds the values that take no bytes, such as nulls, in one
// decoded record. A few bytes could otherwise stand for billions of them.
const maxEmptyValues = 1 << 22

type avroSchema struct {
	canonical string
	codec     *avro.Schema
	// reader is codec, or one that differs only in the order of unions, for comparing.
	reader *avro.Schema
	// emptyValues is how many values that take no bytes may come with one that does.
	emptyValues int
}

func parseAvro(text string, imports []Import) (*avroSchema, error) {
	rewriter := avroRewriter{named: map[string]avroType{}}
	var imported []any
	seen := map[string]bool{} // One text may define several of the names.
	for _, i := range imports {
		if seen[i.Text] {
			continue
		}
		seen[i.Text] = true
		tree, err := rewriter.parse(i.Text)
		if err != nil {
			return nil, fmt.Errorf("in the reference %q: %w", i.Name, err)
		}
		imported = append(imported, tree)
	}
	tree, err := rewriter.parse(text)
	if err != nil {
		return nil, err
	}
	s := &avroSchema{canonical: printJSON(tree, false), emptyValues: rewriter.emptyValues}
	for _, field := range rewriter.unfit {
		field.remove("default")
	}
	if s.codec, err = compileAvro(tree, imported); err != nil {
		return nil, err
	}
	if s.reader = s.codec; rewriter.moveNullsLast() {
		s.reader, err = compileAvro(tree, imported)
	}
	return s, err
}

// compileAvro gives the library all imports at once: one by one, they take it quadratic time.
func compileAvro(tree any, imported []any) (*avro.Schema, error) {
	var cache avro.SchemaCache
	var fields []string
	for i, tree := range imported {
		fields = append(fields, fmt.Sprintf(`{"name":"reference%d","type":%s}`, i+1, printJSON(tree, false)))
	}
	names := avro.WithLaxNames(avro.JavaNaming)
	if fields != nil {
		if _, err := cache.Parse(`{"type":"record","name":"__references","fields":[`+strings.Join(fields, ",")+`]}`, names); err != nil {
			return nil, err
		}
	}
	return cache.Parse(printJSON(tree, false), names)
}

// text has nothing to normalize: the canonical text already has one order.
func (s *avroSchema) text(bool) (string, error) { return s.canonical, nil }

func (s *avroSchema) reads(writer format, _ bool) []Problem {
	err := avro.CheckCompatibility(writer.(*avroSchema).codec, s.reader)
	if err == nil {
		return nil
	}
	e, ok := errors.AsType[*avro.CompatibilityError](err)
	if !ok {
		return []Problem{{Rule: err.Error()}}
	}
	p := Problem{Path: strings.TrimPrefix(strings.TrimPrefix(e.Path, "(root)"), "."), Rule: e.Detail}
	if e.WriterType != "" {
		p.Rule += fmt.Sprintf(" (the reader has %s, the writer %s)", e.ReaderType, e.WriterType)
	}
	return []Problem{p}
}

func (s *avroSchema) decode(data []byte) ([]byte, error) {
	if s.emptyValues > maxEmptyValues/(len(data)+1) {
		return nil, errors.New("the schema has too many values that take no bytes")
	}
	// Tags keep the writer's branch of each union until the JSON is made.
	var value any
	rest, err := s.codec.Decode(data, &value, avro.TaggedUnions())
	if err != nil {
		return nil, err
	}
	if len(rest) > 0 {
		return nil, fmt.Errorf("%d bytes follow the value", len(rest))
	}
	if textBytes(value) > maxNamesIn(data) {
		return nil, errExpands
	}
	return s.codec.EncodeJSON(value)
}

// textBytes adds up the names, symbols and strings in a decoded value.
func textBytes(value any) (sum int) {
	switch v := value.(type) {
	case string:
		return len(v)
	case []any:
		for _, element := range v {
			sum += textBytes(element)
		}
	case map[string]any:
		for name, member := range v {
			sum += len(name) + textBytes(member)
		}
	}
	return sum
}

func (s *avroSchema) encode(dst, text []byte, _ string) ([]byte, error) {
	var value any
	if err := s.codec.DecodeJSON(text, &value, avro.TaggedUnions(), avro.RejectUnknownKeys()); err != nil {
		return nil, err
	}
	if bytes.Contains(text, []byte("null")) {
		// Python writes a bare NaN, which the library takes and JSON does not.
		tree, err := parseJSON(strings.NewReplacer("NaN", "0", "Infinity", "0").Replace(string(text)))
		if path, found := nullAsNumber(tree, value, ""); err == nil && found {
			return nil, errors.New(Problem{path, `a float or double cannot be null; write a number or "NaN"`}.String())
		}
	}
	return s.codec.AppendEncode(dst, value)
}

// nullAsNumber finds a null in some JSON that the library has decoded as NaN.
func nullAsNumber(tree, value any, path string) (at string, found bool) {
	switch v := value.(type) {
	case float32, float64:
		return path, tree == nil
	case []any:
		elements, _ := tree.([]any)
		for i := 0; i < min(len(v), len(elements)) && !found; i++ {
			at, found = nullAsNumber(elements[i], v[i], path+"[]")
		}
	case map[string]any:
		members, _ := tree.(*object)
		for name, member := range v {
			if members != nil && members.has(name) {
				at, found = nullAsNumber(members.values[name], member, pathTo(path, name))
			} else if len(v) == 1 { // a union whose branch the JSON does not name
				at, found = nullAsNumber(tree, member, path)
			}
			if found {
				break
			}
		}
	}
	return at, found
}
