package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"sync"
)

// JSON Schema is implemented here, because comparing two schemas needs them in
// one form with their references resolved. The one library that offers that for
// all drafts takes 1.7 MB in every process as it starts. The tests check the
// validator against it.

type jsonSchema struct {
	tree any
	root *node
}

func (s *jsonSchema) text(normalize bool) (string, error) { return printJSON(s.tree, normalize), nil }

func (s *jsonSchema) decode(data []byte) ([]byte, error) {
	var line bytes.Buffer
	err := json.Compact(&line, data)
	return line.Bytes(), err
}

func (s *jsonSchema) encode(dst, text []byte, _ string) ([]byte, error) {
	value, err := parseJSON(string(text))
	if err != nil {
		return nil, err
	}
	v := validator{steps: maxSteps + 100*len(text)}
	if p := v.validate(s.root, value, "", nil); v.steps < 0 {
		return nil, errors.New("the schema is too complex to validate against")
	} else if p != nil {
		return nil, errors.New(p.String())
	}
	return appendJSON(dst, value, false), nil
}

// node is a schema or subschema of any draft. A nil node allows everything.
//
// Each of anyOf, oneOf, not and if gets a node to itself, in the allOf of the one
// where it was written. So does the target of a $ref.
type node struct {
	kinds kinds
	// enum holds the allowed values by valueKey, or is nil.
	enum map[string]any

	lower, upper []bound
	multipleOf   *big.Rat

	length  span
	pattern *pattern
	format  string

	itemCount        span
	prefixItems      []*node
	items            *node
	uniqueItems      bool
	contains         *node
	containsCount    span
	unevaluatedItems *node

	propertyCount         span
	required              []string
	properties            map[string]*node
	patternProperties     []patternProperty
	additionalProperties  *node
	propertyNames         *node
	unevaluatedProperties *node

	allOf, anyOf, oneOf        []*node
	not                        *node
	condition, then, otherwise *node

	// Two nodes are the same schema if their signatures and children are the same.
	signature string
	children  []*node
}

func newNode() *node {
	return &node{kinds: anyKind, length: anyCount, itemCount: anyCount, propertyCount: anyCount}
}

// branches returns the alternatives of an anyOf or oneOf.
func (n *node) branches() []*node {
	if n.oneOf != nil {
		return n.oneOf
	}
	return n.anyOf
}

// item returns the schema of the array element at an index.
func (n *node) item(index int) *node {
	if index < len(n.prefixItems) {
		return n.prefixItems[index]
	}
	return n.items
}

type patternProperty struct {
	name   *pattern
	schema *node
}

// span is a range of counts, with both ends included.
type span struct{ min, max int }

var anyCount = span{0, math.MaxInt}

func (s span) has(count int) bool { return s.min <= count && count <= s.max }

// bound is a minimum or a maximum.
type bound struct {
	value     *big.Rat
	exclusive bool
	text      string // such as "minimum 3"
}

// admits reports whether all that other admits is within b. The direction is 1
// for lower bounds and -1 for upper ones.
func (b bound) admits(other bound, direction int) bool {
	order := other.value.Cmp(b.value) * direction
	return order > 0 || order == 0 && (other.exclusive || !b.exclusive)
}

// rational returns nil for a number that is too long or too large to compute with.
func rational(n json.Number) *big.Rat {
	const limit = 400 // past the range of a double
	if _, exponent, ok := strings.Cut(strings.ToLower(string(n)), "e"); ok {
		if e, err := strconv.Atoi(exponent); err != nil || e > limit || e < -limit {
			return nil
		}
	}
	if len(n) > limit {
		return nil
	}
	r, _ := new(big.Rat).SetString(string(n))
	return r
}

// valueKey is the same for values that JSON Schema calls equal, such as 1 and 1.0.
func valueKey(value any) string {
	var plain func(any) any
	plain = func(value any) any {
		switch v := value.(type) {
		case json.Number:
			if r := rational(v); r != nil {
				return json.Number(r.RatString())
			}
		case []any:
			elements := make([]any, len(v))
			for i := range v {
				elements[i] = plain(v[i])
			}
			return elements
		case *object:
			members := newObject()
			for key, member := range v.values {
				members.set(key, plain(member))
			}
			return members
		}
		return value
	}
	return printJSON(plain(value), true)
}

// pattern is a regular expression. It is compiled at its first use, if at all.
type pattern struct {
	source string
	once   sync.Once
	// regexp is nil for what Go does not support, such as a look-ahead.
	regexp *regexp.Regexp
	size   int
}

func (p *pattern) compile() {
	const maxSource, maxInstructions = 2000, 4000
	if len(p.source) > maxSource {
		return
	}
	parsed, err := syntax.Parse(p.source, syntax.Perl)
	if err != nil {
		return
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return
	}
	if p.size = len(program.Inst); p.size <= maxInstructions {
		p.regexp, _ = regexp.Compile(p.source)
	}
}
