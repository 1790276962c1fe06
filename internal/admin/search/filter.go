// Package search finds records in a topic. `tidemark consume` and the console both
// select records with a Filter. The console also pages through a topic with a Scan.
//
// Nothing here is safe for concurrent use.
package search

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The bounds of a Query. They bound the work for each byte that is searched.
const (
	maxTerms     = 16
	maxTermBytes = 1024
)

// Query is what a user asks for. A record must pass every part that is not empty.
type Query struct {
	// Key is the whole key. A * in it stands for any text.
	Key string
	// Contains is text in the value, in any case.
	Contains string
	// Headers are each a name, or name=value with * as in Key.
	Headers []string
	// Fields are conditions on a value that is JSON, such as customer.id=42.
	Fields []string
}

// Filter is a parsed Query. The zero value passes every record.
type Filter struct {
	key     pattern
	text    *text
	headers []headerTest
	fields  []fieldTest
}

// Parse returns the query's filter, or an error for the user who wrote it.
func (q Query) Parse() (*Filter, error) {
	terms := slices.Concat([]string{q.Key, q.Contains}, q.Headers, q.Fields)
	if len(q.Headers)+len(q.Fields) > maxTerms || slices.ContainsFunc(terms, func(t string) bool { return len(t) > maxTermBytes }) {
		return nil, fmt.Errorf("a search takes at most %d headers and fields, and %d bytes for each term", maxTerms, maxTermBytes)
	}
	f := new(Filter)
	if q.Key != "" {
		f.key = patternOf(q.Key)
	}
	if q.Contains != "" {
		f.text = newText(q.Contains)
	}
	for _, term := range q.Headers {
		name, value, compares := strings.Cut(term, "=")
		test := headerTest{name: strings.TrimSpace(name)}
		if test.name == "" {
			return nil, fmt.Errorf("the header %q has no name: write NAME or NAME=VALUE", term)
		}
		if compares {
			test.value = patternOf(strings.TrimSpace(value))
		}
		f.headers = append(f.headers, test)
	}
	for _, term := range q.Fields {
		test, err := parseField(term)
		if err != nil {
			return nil, err
		}
		f.fields = append(f.fields, test)
	}
	return f, nil
}

// Empty reports whether every record passes.
func (f *Filter) Empty() bool {
	return f.key == nil && f.text == nil && len(f.headers)+len(f.fields) == 0
}

// Field is a key or a value.
type Field struct {
	// Data is nil for null.
	Data []byte
	// JSON is the data as its schema decodes it, or nil if it has no schema.
	JSON []byte
}

// Shown returns what a user sees of the field, which is also what is searched.
func (f Field) Shown() []byte {
	if f.JSON != nil {
		return f.JSON
	}
	return f.Data
}

// Match reports whether a record passes.
func (f *Filter) Match(key, value Field, headers iter.Seq2[[]byte, []byte]) bool {
	if f.key != nil && !f.matchKey(key) {
		return false
	}
	for _, test := range f.headers {
		if !test.match(headers) {
			return false
		}
	}
	if f.text != nil && f.text.index(value.Shown()) < 0 {
		return false
	}
	return matchFields(f.fields, value.Shown())
}

func (f *Filter) matchKey(key Field) bool {
	if bytes.HasPrefix(key.JSON, []byte(`"`)) && f.key.match([]byte(gjson.ParseBytes(key.JSON).Str)) {
		return true // A key whose schema is "string" is found without its quotes.
	}
	return key.Data != nil && f.key.match(key.Shown())
}

type headerTest struct {
	name  string
	value pattern // nil for any
}

func (t headerTest) match(headers iter.Seq2[[]byte, []byte]) bool {
	for name, value := range headers {
		if string(name) == t.name && (t.value == nil || value != nil && t.value.match(value)) {
			return true
		}
	}
	return false
}

// pattern is the literal pieces between the stars.
type pattern [][]byte

func patternOf(text string) pattern { return bytes.Split([]byte(text), []byte("*")) }

func (p pattern) match(data []byte) bool {
	data, ok := bytes.CutPrefix(data, p[0])
	if !ok || len(p) == 1 {
		return ok && len(data) == 0
	}
	for _, piece := range p[1 : len(p)-1] {
		if _, data, ok = bytes.Cut(data, piece); !ok {
			return false
		}
	}
	return bytes.HasSuffix(data, p[len(p)-1])
}
