package schema

import (
	"math/big"
	"slices"
	"strconv"
)

// coversByKeywords checks that each of the reader's own keywords follows from the writer's.
func (c *jsonComparison) coversByKeywords(r *node, w values, path string) *Problem {
	switch {
	case r.kinds == 0:
		return problem(path, "the reader allows no value here")
	case w.kinds&^r.kinds != 0:
		return problem(path, "the writer allows %s, and the reader's type does not", w.kinds&^r.kinds)
	case r.enum != nil:
		return problem(path, "the reader has an enum or const, and the writer allows other values")
	case r.branches() != nil:
		return c.coversUnion(r, w, path)
	case r.condition != nil:
		return c.coversCondition(r, w, path)
	case r.not != nil && !c.disjoint(r.not, w, 0):
		return problem(path, `the reader's "not" may refuse a value that the writer allows`)
	case r.unevaluatedProperties != nil && w.kinds&kindObject != 0, r.unevaluatedItems != nil && w.kinds&kindArray != 0:
		return problem(path, "a schema that combines others and has unevaluatedProperties or unevaluatedItems may not change")
	}
	var p *Problem
	if w.kinds&kindNumber != 0 {
		p = coversNumbers(r, w, path)
	}
	if p == nil && w.kinds&kindString != 0 {
		p = coversStrings(r, w, path)
	}
	if p == nil && w.kinds&kindArray != 0 {
		p = c.coversArrays(r, w, path)
	}
	if p == nil && w.kinds&kindObject != 0 {
		p = c.coversObjects(r, w, path)
	}
	return p
}

func coversNumbers(r *node, w values, path string) *Problem {
	for i, boundsOf := range []func(*node) []bound{func(n *node) []bound { return n.lower }, func(n *node) []bound { return n.upper }} {
		for _, b := range boundsOf(r) {
			if !w.has(func(n *node) bool {
				return slices.ContainsFunc(boundsOf(n), func(written bound) bool { return b.admits(written, 1-2*i) })
			}) {
				return problem(path, "the reader's %s is tighter than the writer's", b.text)
			}
		}
	}
	if m := r.multipleOf; m != nil && (w.kinds&kindFraction != 0 || !divides(m, big.NewRat(1, 1))) &&
		!w.has(func(n *node) bool { return n.multipleOf != nil && divides(m, n.multipleOf) }) {
		return problem(path, "the reader's multipleOf %s does not divide the writer's", m.RatString())
	}
	return nil
}

// span returns the tightest of one kind of range among the writer's nodes.
func (w values) span(of func(*node) span) span {
	s := anyCount
	for _, n := range w.all {
		s = span{max(s.min, of(n).min), min(s.max, of(n).max)}
	}
	return s
}

// coversSpan compares the keywords that are "min" and "max" before a noun.
func coversSpan(r, w span, noun, path string) *Problem {
	switch {
	case r.min > w.min:
		return problem(path, "the reader's min%s %d is tighter than the writer's", noun, r.min)
	case r.max < w.max:
		return problem(path, "the reader's max%s %d is tighter than the writer's", noun, r.max)
	default:
		return nil
	}
}

func coversStrings(r *node, w values, path string) *Problem {
	switch {
	case r.pattern != nil && !w.has(func(n *node) bool { return n.pattern != nil && n.pattern.source == r.pattern.source }):
		return problem(path, "the reader has the pattern %s, and the writer has not", r.pattern.source)
	case r.format != "" && !w.has(func(n *node) bool { return n.format == r.format }):
		return problem(path, "the reader has the format %s, and the writer has not", r.format)
	default:
		return coversSpan(r.length, w.span(func(n *node) span { return n.length }), "Length", path)
	}
}

func (c *jsonComparison) coversArrays(r *node, w values, path string) *Problem {
	count := w.span(func(n *node) span { return n.itemCount })
	prefix := len(r.prefixItems)
	for _, n := range w.all {
		prefix = max(prefix, len(n.prefixItems))
	}
	for i := 0; i <= prefix && i < count.max; i++ {
		var written []*node
		for _, n := range w.all {
			written = append(written, n.item(i))
		}
		at, item := path+"[]", c.valuesOf(written...)
		if i < prefix {
			at = path + "[" + strconv.Itoa(i) + "]"
		}
		if item.kinds == 0 {
			count.max = i
		} else if p := c.coversPart(r.item(i), item, at); p != nil {
			return p
		}
	}
	switch {
	case r.uniqueItems && count.max > 1 && !w.has(func(n *node) bool { return n.uniqueItems }):
		return problem(path, "the reader has uniqueItems, and the writer has not")
	case r.contains != nil && r.containsCount != anyCount && !w.has(func(n *node) bool { return c.coversContains(r, n, path) }):
		return problem(path, `the reader's "contains" is tighter than the writer's`)
	default:
		return coversSpan(r.itemCount, count, "Items", path)
	}
}

func (c *jsonComparison) coversContains(r, w *node, path string) bool {
	return w.contains != nil && coversSpan(r.containsCount, w.containsCount, "", "") == nil &&
		(c.equal(r.contains, w.contains) || r.containsCount.max == anyCount.max && c.coversPart(r.contains, c.valuesOf(w.contains), path) == nil)
}

func (c *jsonComparison) coversObjects(r *node, w values, path string) *Problem {
	required, declared := map[string]bool{}, map[string]bool{}
	var names []*node
	for _, n := range w.all {
		c.steps -= len(n.required) + len(n.properties)
		for _, name := range n.required {
			required[name] = true
		}
		for name := range n.properties {
			declared[name] = true
		}
		names = append(names, n.propertyNames)
	}
	for _, name := range r.required {
		if !required[name] {
			return problem(pathTo(path, name), "the reader requires it, and the writer does not")
		}
	}
	count := w.span(func(n *node) span { return n.propertyCount })
	count.min = max(count.min, len(required))
	if p := coversSpan(r.propertyCount, count, "Properties", path); p != nil {
		return p
	}
	if p := c.coversPart(r.propertyNames, c.valuesOf(names...).only(kindString), pathTo(path, "propertyNames")); p != nil {
		return p
	}
	if p := c.coversNamed(r, w, declared, path); p != nil {
		return p
	}
	for _, pp := range r.patternProperties {
		if !c.coversUnnamed(pp.schema, w, func(n *node) []*node { return matching(n, pp.name) }) {
			return problem(path, "the reader's patternProperties for %s are tighter than what the writer allows", pp.name.source)
		}
	}
	if !c.coversUnnamed(r.additionalProperties, w, func(n *node) []*node { return beyond(n, r) }) {
		return problem(path, "the reader's additionalProperties are tighter than the writer's")
	}
	return nil
}

// property returns what the writer may write in a property.
func (c *jsonComparison) property(w values, name string) values {
	var nodes []*node
	for _, n := range w.all {
		certain, _ := c.propertySchemas(n, name)
		nodes = append(nodes, certain...)
	}
	c.steps -= len(w.all)
	return c.valuesOf(nodes...)
}

// coversNamed compares the properties that either side lists.
func (c *jsonComparison) coversNamed(r *node, w values, declared map[string]bool, path string) *Problem {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(sortedKeys(r.properties), sortedKeys(declared))))) {
		if p := c.spend(1); p != nil {
			return p
		}
		at := pathTo(path, name)
		_, known := r.properties[name]
		for _, schema := range slices.Concat(c.propertySchemas(r, name)) {
			added, removed := !declared[name], !known && schema.kinds == 0
			if c.lenient && (added || removed) {
				continue
			}
			switch p := c.coversPart(schema, c.property(w, name), at); {
			case p == nil:
			case added:
				return problem(at, "a property may not be added while additionalProperties is open, since the writer "+
					"may have put anything there; compatibilityPolicy LENIENT allows it")
			case removed:
				return problem(at, "a property may not be removed while additionalProperties is false; compatibilityPolicy LENIENT allows it")
			default:
				return p
			}
		}
	}
	return nil
}

// coversUnnamed compares properties that neither side lists. It is enough that
// one of the writer's nodes keeps them within r, whichever of its schemas applies.
func (c *jsonComparison) coversUnnamed(r *node, w values, schemasOf func(*node) []*node) bool {
	return c.coversPart(r, c.valuesOf(), "") == nil || w.has(func(n *node) bool {
		return !slices.ContainsFunc(schemasOf(n), func(schema *node) bool { return c.coversPart(r, c.valuesOf(schema), "") != nil })
	})
}

// matching returns the schemas of n of which one applies to any unlisted name that matches a pattern.
func matching(n *node, name *pattern) []*node {
	schemas := []*node{n.additionalProperties}
	for _, p := range n.patternProperties {
		if p.name.source == name.source {
			return []*node{p.schema}
		}
		schemas = append(schemas, p.schema)
	}
	return schemas
}

// beyond returns the schemas of n of which one applies to any unlisted name that matches no pattern of r.
func beyond(n, r *node) []*node {
	schemas := []*node{n.additionalProperties}
	for _, p := range n.patternProperties {
		if !slices.ContainsFunc(r.patternProperties, func(own patternProperty) bool { return own.name.source == p.name.source }) {
			schemas = append(schemas, p.schema)
		}
	}
	return schemas
}
