package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"strconv"
	"unicode/utf8"
)

// maxSteps bounds one validation or comparison, either of which can take time
// that is exponential in the size of the schema.
const maxSteps = 5_000_000

// validator checks values against nodes. It does not check "format".
type validator struct {
	// steps is the work that is left. Once it is negative, no verdict counts.
	steps int
	// unsure is set when a verdict rests on a pattern that Go cannot run.
	unsure bool
}

// evaluated holds the property names or array indexes that some keyword has
// applied a schema to. It is nil unless an unevaluated* keyword needs to know.
type evaluated map[string]bool

func (e evaluated) add(key string) {
	if e != nil {
		e[key] = true
	}
}

func problem(path, rule string, args ...any) *Problem {
	return &Problem{path, fmt.Sprintf(rule, args...)}
}

// spend takes steps from the budget, and returns a problem once it is used up.
func (v *validator) spend(steps int) *Problem {
	if v.steps -= steps; v.steps < 0 {
		return &Problem{Rule: "the schemas are too complex to compare"}
	}
	return nil
}

func (v *validator) validate(n *node, value any, path string, outer evaluated) *Problem {
	if p := v.spend(1); p != nil || n == nil {
		return p
	}
	if n.kinds == 0 {
		return problem(path, "the schema allows no value here")
	} else if n.kinds != anyKind && kindOf(value)&n.kinds == 0 {
		return problem(path, "the schema does not allow %s", kindOf(value))
	}
	if n.enum != nil {
		key := valueKey(value)
		v.steps -= len(key) / 16
		if _, ok := n.enum[key]; !ok {
			return problem(path, "the schema's enum or const lacks %.80s", printJSON(value, false))
		}
	}
	var seen evaluated
	if outer != nil || n.unevaluatedItems != nil || n.unevaluatedProperties != nil {
		seen = evaluated{}
	}
	p := v.combinations(n, value, path, seen)
	if p != nil {
		return p
	}
	switch value := value.(type) {
	case json.Number:
		p = v.number(n, value, path)
	case string:
		p = v.string(n, value, path)
	case []any:
		p = v.array(n, value, path, seen)
	case *object:
		p = v.object(n, value, path, seen)
	}
	if p == nil && outer != nil {
		maps.Copy(outer, seen)
	}
	return p
}

func (v *validator) combinations(n *node, value any, path string, seen evaluated) *Problem {
	for _, part := range n.allOf {
		if p := v.validate(part, value, path, seen); p != nil {
			return p
		}
	}
	matches := 0
	var nearest *Problem
	for _, branch := range n.branches() {
		if p := v.validate(branch, value, path, seen); p == nil {
			matches++
		} else {
			nearest = deeper(nearest, p)
		}
	}
	switch {
	case matches == 0 && nearest != nil:
		return nearest
	case matches > 1 && n.oneOf != nil:
		return problem(path, "it matches %d branches of a oneOf", matches)
	case n.not != nil && v.validate(n.not, value, path, nil) == nil:
		return problem(path, `it matches a "not"`)
	case n.condition == nil:
		return nil
	case v.validate(n.condition, value, path, seen) == nil:
		return v.validate(n.then, value, path, seen)
	default:
		return v.validate(n.otherwise, value, path, seen)
	}
}

// deeper picks, of two branches that failed, the one that got further.
func deeper(a, b *Problem) *Problem {
	if a == nil || len(b.Path) > len(a.Path) {
		return b
	}
	return a
}

func (v *validator) number(n *node, text json.Number, path string) *Problem {
	if n.lower == nil && n.upper == nil && n.multipleOf == nil {
		return nil
	}
	v.steps -= 10
	value := rational(text)
	if value == nil {
		v.unsure = true
		return problem(path, "the number is out of the range of a double")
	}
	for i, bounds := range [][]bound{n.lower, n.upper} {
		for _, b := range bounds {
			if !b.admits(bound{value: value}, 1-2*i) {
				return problem(path, "%s is outside the %s", text, b.text)
			}
		}
	}
	if n.multipleOf != nil && !divides(n.multipleOf, value) {
		return problem(path, "%s is not a multiple of %s", text, n.multipleOf.RatString())
	}
	return nil
}

func divides(divisor, n *big.Rat) bool { return new(big.Rat).Quo(n, divisor).IsInt() }

func (v *validator) string(n *node, s, path string) *Problem {
	v.steps -= len(s) / 64
	if length := utf8.RuneCountInString(s); !n.length.has(length) {
		return problem(path, "a length of %d is outside minLength and maxLength", length)
	}
	if n.pattern != nil {
		if matches, known := v.match(n.pattern, s); known && !matches {
			return problem(path, "%.80q does not match the pattern %s", s, n.pattern.source)
		}
	}
	return nil
}

func (v *validator) match(p *pattern, s string) (matches, known bool) {
	if v.steps >= 0 {
		p.once.Do(p.compile)
		v.steps -= 1 + p.size*(len(s)+1)/256
	}
	if v.steps < 0 || p.regexp == nil {
		v.unsure = true
		return false, false
	}
	return p.regexp.MatchString(s), true
}

func (v *validator) array(n *node, elements []any, path string, seen evaluated) *Problem {
	if !n.itemCount.has(len(elements)) {
		return problem(path, "%d items are outside minItems and maxItems", len(elements))
	}
	keys, contained := map[string]bool{}, 0
	for i, element := range elements {
		index := strconv.Itoa(i)
		at, schema := path+"["+index+"]", n.item(i)
		if n.contains != nil && v.validate(n.contains, element, at, nil) == nil {
			contained++
			seen.add(index)
		}
		if schema == nil && !seen[index] {
			schema = n.unevaluatedItems
		}
		if p := v.validate(schema, element, at, nil); p != nil {
			return p
		}
		if schema != nil {
			seen.add(index)
		}
		if n.uniqueItems {
			key := valueKey(element)
			if v.steps -= len(key) / 16; keys[key] {
				return problem(at, "it repeats an item, against uniqueItems")
			}
			keys[key] = true
		}
	}
	if n.contains != nil && !n.containsCount.has(contained) {
		return problem(path, `%d items match "contains"`, contained)
	}
	return nil
}

func (v *validator) object(n *node, o *object, path string, seen evaluated) *Problem {
	if !n.propertyCount.has(len(o.keys)) {
		return problem(path, "%d properties are outside minProperties and maxProperties", len(o.keys))
	}
	for _, name := range n.required {
		if v.steps--; !o.has(name) {
			return problem(pathTo(path, name), "it is required")
		}
	}
	for _, name := range o.keys {
		if p := v.validate(n.propertyNames, name, pathTo(path, name), nil); p != nil {
			return p
		}
		schemas, possible := v.propertySchemas(n, name)
		if len(schemas)+len(possible) == 0 && n.unevaluatedProperties != nil && !seen[name] {
			schemas = []*node{n.unevaluatedProperties}
		}
		for _, schema := range schemas {
			if p := v.validate(schema, o.values[name], pathTo(path, name), nil); p != nil {
				return p
			}
		}
		if len(schemas)+len(possible) > 0 {
			seen.add(name)
		}
	}
	return nil
}

// propertySchemas returns the schemas that a node applies to a property, and
// those that it may apply, depending on patterns that Go cannot run.
func (v *validator) propertySchemas(n *node, name string) (certain, possible []*node) {
	if schema, ok := n.properties[name]; ok {
		certain = append(certain, schema)
	}
	for _, p := range n.patternProperties {
		if matches, known := v.match(p.name, name); matches {
			certain = append(certain, p.schema)
		} else if !known {
			possible = append(possible, p.schema)
		}
	}
	switch {
	case len(certain) > 0 || n.additionalProperties == nil:
	case len(possible) > 0:
		possible = append(possible, n.additionalProperties)
	default:
		certain = append(certain, n.additionalProperties)
	}
	return certain, possible
}
