package schema

import (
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
	// The library takes quadratic time over imports that come one by one.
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
	s.codec, err = cache.Parse(printJSON(tree, false), names)
	return s, err
}

// text has nothing to normalize: the canonical text already has one order.
func (s *avroSchema) text(bool) (string, error) { return s.canonical, nil }

func (s *avroSchema) reads(writer format, _ bool) []Problem {
	err := avro.CheckCompatibility(writer.(*avroSchema).codec, s.codec)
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
	return s.codec.EncodeJSON(value)
}

func (s *avroSchema) encode(dst, text []byte, _ string) ([]byte, error) {
	var value any
	if err := s.codec.DecodeJSON(text, &value, avro.TaggedUnions(), avro.RejectUnknownKeys()); err != nil {
		return nil, err
	}
	return s.codec.AppendEncode(dst, value)
}
