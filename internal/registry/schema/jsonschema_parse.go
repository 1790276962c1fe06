package schema

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxSubschemas bounds a JSON Schema together with its imports.
	maxSubschemas = 100_000
	// maxPatterns bounds its different regular expressions.
	maxPatterns = 1000
	// maxLoadedBytes bounds the imports that it loads. One counts again for each URL that names it.
	maxLoadedBytes = 16 << 20
)

// jsonParser builds the nodes of a schema and of the imports that it uses.
type jsonParser struct {
	imports     []Import
	loadedBytes int
	// resources holds what a URL names: a document, an $id or an anchor.
	resources map[string]resource
	nodes     map[*object]*node
	all       []*node
	refs      []reference
	patterns  map[string]*pattern
}

// scope is what a subschema has from those around it.
type scope struct {
	base  *url.URL
	draft int    // 4, 6, 7, 2019 or 2020
	path  string // for messages
}

type resource struct {
	value any
	scope scope
}

type reference struct {
	from  *node
	to    string
	scope scope
}

func parseJSONSchema(text string, imports []Import) (*jsonSchema, error) {
	p := &jsonParser{imports: imports, resources: map[string]resource{}, nodes: map[*object]*node{}, patterns: map[string]*pattern{}}
	tree, root, err := p.document(text, &url.URL{Scheme: "schema", Path: "/"}, "#")
	// Following a reference may load a document, and so add to the list.
	for i := 0; err == nil && i < len(p.refs); i++ {
		ref := p.refs[i]
		if err = p.follow(ref); err != nil {
			err = fmt.Errorf("%s: the $ref %q: %w", ref.scope.path, ref.to, err)
		}
	}
	depths := map[*node]int{}
	for i := 0; err == nil && i < len(p.all); i++ {
		p.all[i].seal()
		_, err = inPlaceDepth(p.all[i], depths, 0)
	}
	return &jsonSchema{tree, root}, err
}

func (p *jsonParser) document(text string, address *url.URL, name string) (any, *node, error) {
	tree, err := parseJSON(text)
	if err != nil {
		return nil, nil, err
	}
	in := scope{base: address, draft: 7, path: name}
	if o, ok := tree.(*object); ok {
		for mark, draft := range map[string]int{"/draft-04/": 4, "/draft-06/": 6, "/2019-09/": 2019, "/2020-12/": 2020} {
			if strings.HasSuffix(strings.TrimSuffix(o.text("$schema"), "#"), mark+"schema") {
				in.draft = draft
			}
		}
	}
	p.name(address.String(), tree, in)
	root, err := p.parse(tree, in)
	return tree, root, err
}

func (p *jsonParser) name(address string, value any, in scope) {
	if _, taken := p.resources[address]; !taken {
		p.resources[address] = resource{value, in}
	}
}

func (p *jsonParser) add() *node {
	p.all = append(p.all, newNode())
	return p.all[len(p.all)-1]
}

func (p *jsonParser) parse(value any, in scope) (*node, error) {
	if len(p.all) > maxSubschemas {
		return nil, fmt.Errorf("it has more than the limit of %d subschemas", maxSubschemas)
	}
	switch v := value.(type) {
	case bool:
		n := p.add()
		if !v {
			n.kinds = 0
		}
		return n, nil
	case *object:
		if n := p.nodes[v]; n != nil {
			return n, nil
		}
		inner, err := p.identify(v, in)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", in.path, err)
		}
		k := keywords{parser: p, object: v, node: p.add(), scope: inner}
		p.nodes[v] = k.node
		k.parse()
		return k.node, k.err
	default:
		return nil, fmt.Errorf("%s: a schema must be an object or a boolean", in.path)
	}
}

// identify notes the URLs that name a subschema, and returns the scope within it.
func (p *jsonParser) identify(o *object, outer scope) (scope, error) {
	inner, anchor, err := outer.within(o)
	p.name(inner.base.String(), o, outer)
	for _, anchor := range []string{anchor, o.text("$anchor"), o.text("$dynamicAnchor")} {
		if anchor != "" {
			p.name(inner.base.String()+"#"+anchor, o, outer)
		}
	}
	return inner, err
}

// within applies a subschema's $id, whose fragment is an anchor in older drafts.
// One that is no URL is ignored.
func (s scope) within(o *object) (inner scope, anchor string, err error) {
	id := o.text("$id")
	if s.draft == 4 {
		id = o.text("id")
	}
	if len(id) > maxNameBytes {
		return s, "", errLongName
	}
	if id != "" {
		if address, fragment, err := s.resolve(id); err == nil {
			s.base, anchor = address, fragment
		} else if errors.Is(err, errLongName) {
			return s, "", err
		}
	}
	return s, anchor, nil
}

func (s scope) resolve(ref string) (document *url.URL, fragment string, err error) {
	address, fragment, _ := strings.Cut(ref, "#")
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	if address == "" {
		return s.base, fragment, nil
	}
	if document, err = s.base.Parse(address); err == nil && len(document.String()) > maxNameBytes {
		err = errLongName
	}
	return document, fragment, err
}

func (p *jsonParser) follow(ref reference) error {
	document, fragment, err := ref.scope.resolve(ref.to)
	if err != nil {
		return err
	}
	address := document.String()
	if _, known := p.resources[address]; !known {
		if err := p.load(document, ref.to); err != nil {
			return err
		}
	}
	target, ok := p.resources[address].at(fragment)
	if !ok {
		if target, ok = p.resources[address+"#"+fragment]; !ok {
			return errors.New("nothing is there")
		}
	}
	n, err := p.parse(target.value, target.scope)
	ref.from.allOf = append(ref.from.allOf, n)
	return err
}

// load parses the import that a $ref names: as it is written, as it resolves, or
// by the end of its path.
func (p *jsonParser) load(document *url.URL, ref string) error {
	written, _, _ := strings.Cut(ref, "#")
	best, rank := Import{}, 0
	for _, i := range p.imports {
		name := strings.TrimSuffix(i.Name, "#")
		switch {
		case name == written || name == document.String():
			best, rank = i, MaxBytes
		case len(name) > rank && strings.HasSuffix(document.Path, path.Clean("/"+name)):
			best, rank = i, len(name)
		}
	}
	if rank == 0 {
		return errors.New("it is not among the references, and no file or URL is ever read")
	}
	if p.loadedBytes += len(best.Text); p.loadedBytes > maxLoadedBytes {
		return fmt.Errorf("the references are larger than the limit of %d bytes, if each counts once for every URL that names it", maxLoadedBytes)
	}
	_, _, err := p.document(best.Text, document, best.Name+"#")
	return err
}

// at follows a JSON pointer.
func (r resource) at(pointer string) (resource, bool) {
	if pointer != "" && pointer[0] != '/' {
		return r, false
	}
	for _, token := range strings.Split(pointer, "/")[1:] {
		found := false
		switch v := r.value.(type) {
		case *object:
			r.scope, _, _ = r.scope.within(v) // If this is a subschema, parsing it reports the error.
			r.value, found = v.values[strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")]
		case []any:
			if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(v) {
				r.value, found = v[i], true
			}
		}
		if !found {
			return r, false
		}
	}
	r.scope.path += pointer
	return r, true
}

// seal completes a node once its references are resolved.
func (n *node) seal() {
	if len(n.allOf) == 0 {
		// Nothing else could have evaluated anything.
		n.additionalProperties, n.unevaluatedProperties = cmp.Or(n.additionalProperties, n.unevaluatedProperties), nil
		if n.contains == nil {
			n.items, n.unevaluatedItems = cmp.Or(n.items, n.unevaluatedItems), nil
		}
	}
	names := sortedKeys(n.properties)
	var texts []string
	for _, b := range slices.Concat(n.lower, n.upper) {
		texts = append(texts, b.text)
	}
	if n.pattern != nil {
		texts = append(texts, "pattern "+n.pattern.source)
	}
	n.children = slices.Concat(n.allOf, n.anyOf, n.oneOf, n.prefixItems, []*node{
		n.not, n.condition, n.then, n.otherwise, n.items, n.contains, n.unevaluatedItems,
		n.additionalProperties, n.propertyNames, n.unevaluatedProperties,
	})
	for _, name := range names {
		n.children = append(n.children, n.properties[name])
	}
	for _, p := range n.patternProperties {
		texts, n.children = append(texts, "name "+p.name.source), append(n.children, p.schema)
	}
	n.signature = digest(fmt.Appendf(nil, "%d %v %q %q %q %q %q %v", n.kinds, n.enum == nil, sortedKeys(n.enum), texts, n.format, n.required, names, []any{
		n.multipleOf, n.length, n.itemCount, n.containsCount, n.propertyCount, n.uniqueItems, len(n.allOf), len(n.anyOf), len(n.oneOf), len(n.prefixItems),
	}))
}

// inPlaceDepth returns how many subschemas deep a node goes without moving on to
// a part of the value. A cycle of that kind could never be evaluated.
func inPlaceDepth(n *node, depths map[*node]int, above int) (int, error) {
	depth, known := depths[n]
	switch {
	case n == nil:
		return 0, nil
	case known && depth == 0:
		return 0, errors.New("a $ref leads back to itself")
	case above+depth > MaxDepth:
		return 0, errTooDeep
	case known:
		return depth, nil
	}
	depths[n] = 0
	for _, part := range slices.Concat(n.allOf, n.branches(), []*node{n.not, n.condition, n.then, n.otherwise}) {
		below, err := inPlaceDepth(part, depths, above+1)
		if err != nil {
			return 0, err
		}
		depth = max(depth, below)
	}
	depths[n] = depth + 1
	return depth + 1, nil
}
