package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// object is a JSON object that remembers the order of its keys. Other JSON
// values are nil, bool, json.Number, string and []any.
type object struct {
	keys   []string
	values map[string]any
}

func newObject() *object { return &object{values: map[string]any{}} }

func (o *object) set(key string, value any) {
	if !o.has(key) {
		o.keys = append(o.keys, key)
	}
	o.values[key] = value
}

func (o *object) has(key string) bool {
	_, ok := o.values[key]
	return ok
}

func (o *object) remove(key string) {
	delete(o.values, key)
	o.keys = slices.DeleteFunc(o.keys, func(k string) bool { return k == key })
}

func (o *object) text(key string) string {
	s, _ := o.values[key].(string)
	return s
}

func (o *object) sortedKeys() []string { return slices.Sorted(maps.Keys(o.values)) }

// parseJSON parses one JSON value of at most MaxDepth levels.
func parseJSON(text string) (any, error) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	value, err := readJSON(d, 1)
	if err == nil {
		if _, err = d.Token(); errors.Is(err, io.EOF) {
			return value, nil
		}
		err = errors.New("text follows the value")
	}
	if errors.Is(err, errTooDeep) {
		return nil, err
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return nil, fmt.Errorf("it is not JSON: line %d: %w", 1+strings.Count(text[:d.InputOffset()], "\n"), err)
}

func readJSON(d *json.Decoder, depth int) (any, error) {
	token, err := d.Token()
	bracket, nested := token.(json.Delim)
	switch {
	case err != nil || !nested:
		return token, err
	case depth > MaxDepth:
		return nil, errTooDeep
	}
	members, elements := newObject(), []any{}
	for d.More() {
		var key json.Token
		if bracket == '{' {
			if key, err = d.Token(); err != nil {
				return nil, err
			}
		}
		value, err := readJSON(d, depth+1)
		if err != nil {
			return nil, err
		}
		if name, ok := key.(string); ok {
			members.set(name, value)
		} else {
			elements = append(elements, value)
		}
	}
	if _, err = d.Token(); bracket == '{' {
		return members, err
	}
	return elements, err
}

// printJSON prints a value without spaces, and with its keys sorted if asked.
func printJSON(value any, sorted bool) string { return string(appendJSON(nil, value, sorted)) }

func appendJSON(dst []byte, value any, sorted bool) []byte {
	switch v := value.(type) {
	case *object:
		keys := v.keys
		if sorted {
			keys = v.sortedKeys()
		}
		dst = append(dst, '{')
		for i, key := range keys {
			dst = append(appendString(comma(dst, i), key), ':')
			dst = appendJSON(dst, v.values[key], sorted)
		}
		return append(dst, '}')
	case []any:
		dst = append(dst, '[')
		for i, element := range v {
			dst = appendJSON(comma(dst, i), element, sorted)
		}
		return append(dst, ']')
	case string:
		return appendString(dst, v)
	case json.Number:
		return append(dst, v...)
	case bool:
		return strconv.AppendBool(dst, v)
	default:
		return append(dst, "null"...)
	}
}

func comma(dst []byte, index int) []byte {
	if index > 0 {
		return append(dst, ',')
	}
	return dst
}

// appendString escapes no more than JSON demands. A schema's id depends on its
// text, which therefore must not change with the version of Go.
func appendString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for _, c := range []byte(s) {
		if i := strings.IndexByte("\"\\\n\r\t", c); i >= 0 {
			dst = append(dst, '\\', `"\nrt`[i])
		} else if c < ' ' {
			dst = fmt.Appendf(dst, `\u%04x`, c)
		} else {
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// kinds is a set of the kinds of JSON value. Every value is of exactly one.
type kinds uint8

const (
	kindNull kinds = 1 << iota
	kindBoolean
	kindInteger
	kindFraction
	kindString
	kindArray
	kindObject

	kindNumber = kindInteger | kindFraction
	anyKind    = kindObject<<1 - 1
)

func kindOf(value any) kinds {
	switch v := value.(type) {
	case bool:
		return kindBoolean
	case json.Number:
		if n := rational(v); n != nil && n.IsInt() {
			return kindInteger
		}
		return kindFraction
	case string:
		return kindString
	case []any:
		return kindArray
	case *object:
		return kindObject
	default:
		return kindNull
	}
}

func (k kinds) String() string {
	var names []string
	for i, name := range []string{"null", "a boolean", "an integer", "a fraction", "a string", "an array", "an object"} {
		if k&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}
