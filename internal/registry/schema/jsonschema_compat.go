package schema

import (
	"fmt"
	"slices"
	"strings"
)

// A reader's JSON Schema reads a writer's if every value that is valid for the
// writer is valid for the reader. The comparison looks for a proof of that, and
// refuses when it finds none. So it may refuse a harmless change to a
// combination of schemas, but it never accepts a harmful one.

// maxComparisonDepth bounds recursion through recursive schemas.
const maxComparisonDepth = 4 * MaxDepth

type jsonComparison struct {
	validator
	lenient bool
	depth   int
	// verdicts holds the comparisons of properties and items. One that is under
	// way counts as proved, which ends the recursion of recursive schemas.
	verdicts map[string]*Problem
	// proved lists the keys of those that may rest on one that is under way.
	proved []string
	equals map[[2]*node]bool
}

func (s *jsonSchema) reads(writer format, lenient bool) []Problem {
	c := jsonComparison{validator: validator{steps: maxSteps}, lenient: lenient, verdicts: map[string]*Problem{}, equals: map[[2]*node]bool{}}
	p := c.covers(s.root, c.valuesOf(writer.(*jsonSchema).root), "")
	if exhausted := c.spend(0); exhausted != nil {
		p = exhausted
	}
	if p == nil {
		return nil
	}
	return []Problem{*p}
}

// values describes what a writer may write at one place: the values of some
// kinds that are valid for all of some nodes, and for none of some others.
type values struct {
	kinds    kinds
	all      []*node
	excluded []*node
	// unions are those of all whose branches have not been told apart yet.
	unions []*node
}

func (c *jsonComparison) valuesOf(nodes ...*node) values {
	return c.narrow(values{kinds: anyKind}, nodes...)
}

// narrow returns the values that are valid for some further nodes too.
func (c *jsonComparison) narrow(w values, nodes ...*node) values {
	w.all, w.excluded, w.unions = slices.Clip(w.all), slices.Clip(w.excluded), slices.Clip(w.unions)
	for pending := slices.Clone(nodes); len(pending) > 0 && c.spend(1+len(w.all)/16) == nil; pending = pending[1:] {
		n := pending[0]
		if n == nil || slices.Contains(w.all, n) {
			continue
		}
		w.all, w.kinds, pending = append(w.all, n), w.kinds&n.kinds, append(pending, n.allOf...)
		if n.not != nil {
			w.excluded = append(w.excluded, n.not)
		}
		if n.branches() != nil {
			w.unions = append(w.unions, n)
		}
	}
	return w
}

// only returns those of the values that are of some kinds.
func (w values) only(k kinds) values {
	w.kinds &= k
	return w
}

func (w values) without(nodes ...*node) values {
	w.excluded = slices.Concat(w.excluded, nodes)
	return w
}

// has reports whether one of the writer's nodes passes a test.
func (w values) has(test func(*node) bool) bool { return slices.ContainsFunc(w.all, test) }

// list returns the values one by one, if they are few enough for that.
func (c *jsonComparison) list(w values) (listed []any, ok bool) {
	candidates := []any{nil, false, true}
	if i := slices.IndexFunc(w.all, func(n *node) bool { return n.enum != nil }); i >= 0 {
		candidates = nil
		for _, key := range sortedKeys(w.all[i].enum) {
			candidates = append(candidates, w.all[i].enum[key])
		}
	} else if w.kinds&^(kindNull|kindBoolean) != 0 {
		return nil, false
	}
	c.steps -= len(candidates)
	return slices.DeleteFunc(candidates, func(value any) bool { return c.lacks(w, value) }), true
}

// lacks reports whether a value is certainly not among w.
func (c *jsonComparison) lacks(w values, value any) bool {
	c.unsure = false
	invalid := func(n *node) bool { return c.validate(n, value, "", nil) != nil }
	valid := func(n *node) bool { return !invalid(n) }
	return (kindOf(value)&w.kinds == 0 || w.has(invalid) || slices.ContainsFunc(w.excluded, valid)) && !c.unsure
}

// covers returns nil if all of w is valid for r.
func (c *jsonComparison) covers(r *node, w values, path string) *Problem {
	if p := c.spend(1 + len(w.all)); p != nil || r == nil || w.kinds == 0 || w.has(func(n *node) bool { return c.equal(r, n) }) {
		return p
	}
	if listed, ok := c.list(w); ok {
		if p, sure := c.coversEach(r, listed, path); sure {
			return p
		}
	}
	for _, part := range r.allOf {
		if p := c.covers(part, w, path); p != nil {
			return p
		}
	}
	p := c.coversByKeywords(r, w, path)
	if p == nil || len(w.unions) == 0 {
		return p
	}
	// What does not follow from the writer's other keywords may follow from each branch.
	union := w.unions[0]
	w.unions = w.unions[1:]
	for i, branch := range union.branches() {
		narrowed := c.narrow(w, branch)
		if union.oneOf != nil {
			c.steps -= len(union.oneOf) / 16
			narrowed = narrowed.without(slices.Concat(union.oneOf[:i], union.oneOf[i+1:])...)
		}
		if p := c.covers(r, narrowed, path); p != nil {
			return problem(p.Path, "%.500s (in the writer's branch %d)", p.Rule, i+1)
		}
	}
	return nil
}

func (c *jsonComparison) coversEach(r *node, listed []any, path string) (p *Problem, sure bool) {
	c.unsure = false
	for _, value := range listed {
		if p := c.validate(r, value, path, nil); p != nil {
			return problem(p.Path, "the writer allows %.80s, which the reader refuses: %s", printJSON(value, false), p.Rule), !c.unsure
		}
	}
	return nil, !c.unsure
}

// coversPart is covers for a property or an item.
func (c *jsonComparison) coversPart(r *node, w values, path string) *Problem {
	if r == nil {
		return nil
	}
	var name strings.Builder
	fmt.Fprintf(&name, "%p %d", r, w.kinds)
	for _, n := range w.all {
		fmt.Fprintf(&name, " %p", n)
	}
	key := name.String()
	if p, known := c.verdicts[key]; known {
		return p
	}
	if c.steps -= 10; c.depth > maxComparisonDepth {
		c.steps = -1
	}
	before := len(c.proved)
	c.verdicts[key], c.proved = nil, append(c.proved, key)
	c.depth++
	p := c.covers(r, w, path)
	c.depth--
	if p != nil {
		for _, unfounded := range c.proved[before:] {
			delete(c.verdicts, unfounded)
		}
		c.verdicts[key], c.proved = p, c.proved[:before]
	}
	return p
}

// coversUnion needs one branch for each kind of value. A oneOf also refuses a
// value that matches a second branch.
func (c *jsonComparison) coversUnion(r *node, w values, path string) *Problem {
	for kind := kindNull; kind <= kindObject; kind <<= 1 {
		some := w.only(kind)
		if some.kinds == 0 {
			continue
		}
		match, p := c.branchFor(r, some, path)
		if p != nil {
			return p
		}
		for i, other := range r.oneOf {
			if i != match && !c.lenient && !c.disjoint(other, some, 0) {
				return problem(path, "a value of the writer may match both branch %d and branch %d of the reader's oneOf; "+
					"tell them apart by a required property with a const, or use anyOf", min(i, match)+1, max(i, match)+1)
			}
		}
	}
	return nil
}

func (c *jsonComparison) branchFor(r *node, w values, path string) (int, *Problem) {
	var nearest *Problem
	for i, branch := range r.branches() {
		p := c.covers(branch, w, path)
		if p == nil {
			return i, nil
		}
		if !c.disjoint(branch, w, 0) {
			nearest = deeper(nearest, p)
		}
	}
	if nearest == nil {
		nearest = problem(path, "no branch of the reader's anyOf or oneOf takes %s that the writer allows", w.kinds)
	}
	return 0, nearest
}

func (c *jsonComparison) coversCondition(r *node, w values, path string) *Problem {
	met, unmet := c.narrow(w, r.condition), w.without(r.condition)
	for _, n := range w.all {
		if n.condition != nil && c.equal(n.condition, r.condition) {
			met, unmet = c.narrow(met, n.then), c.narrow(unmet, n.otherwise)
		}
	}
	if p := c.covers(r.then, met, path); p != nil && !c.disjoint(r.condition, w, 0) {
		return p
	}
	if p := c.covers(r.otherwise, unmet, path); p != nil && c.covers(r.condition, w, path) != nil {
		return p
	}
	return nil
}

// disjoint reports whether certainly none of w is valid for n.
func (c *jsonComparison) disjoint(n *node, w values, depth int) bool {
	own := c.valuesOf(n)
	if c.apart(own, w, depth) {
		return true
	}
	c.steps -= len(w.excluded) / 16
	if slices.ContainsFunc(w.excluded, func(e *node) bool { return c.equal(e, n) }) {
		return true
	}
	return slices.ContainsFunc(w.excluded, func(e *node) bool { return c.covers(e, own.only(w.kinds), "") == nil }) ||
		slices.ContainsFunc(own.unions, func(union *node) bool {
			return !slices.ContainsFunc(union.branches(), func(branch *node) bool { return c.steps < 0 || !c.disjoint(branch, w, depth) })
		})
}

// apart reports whether no value is in both, by kinds, enums or required properties.
func (c *jsonComparison) apart(a, b values, depth int) bool {
	const maxDepth = 3
	both := c.narrow(b, a.all...).only(a.kinds)
	if listed, ok := c.list(both); ok || both.kinds != kindObject || depth == maxDepth {
		return ok && len(listed) == 0
	}
	return both.has(func(n *node) bool {
		return slices.ContainsFunc(n.required, func(name string) bool {
			return c.steps >= 0 && c.apart(c.property(a, name), c.property(b, name), depth+1)
		})
	})
}

// equal reports whether two nodes are the same schema. What has not changed needs no proof.
func (c *jsonComparison) equal(a, b *node) bool {
	if a.signature != b.signature {
		return false
	}
	start := [2]*node{a, b}
	visited := map[[2]*node]bool{start: true}
	for pending := [][2]*node{start}; len(pending) > 0; pending = pending[1:] {
		same, known := c.equals[pending[0]]
		if same {
			continue
		}
		x, y := pending[0][0], pending[0][1]
		if known || x == nil || y == nil || x.signature != y.signature || c.spend(1+len(x.children)/16) != nil {
			c.equals[start] = false
			return false
		}
		for i := range x.children {
			if pair := [2]*node{x.children[i], y.children[i]}; pair[0] != pair[1] && !visited[pair] {
				visited[pair], pending = true, append(pending, pair)
			}
		}
	}
	for pair := range visited {
		c.equals[pair] = true
	}
	return true
}
