package schema

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
)

// keywords reads the keywords of one subschema into its node. It keeps the first error.
type keywords struct {
	*object
	parser *jsonParser
	node   *node
	scope  scope
	err    error
}

func (k *keywords) parse() {
	k.schemasByName("definitions")
	k.schemasByName("$defs")
	// A dynamic reference is taken as a plain one.
	for _, key := range []string{"$ref", "$dynamicRef", "$recursiveRef"} {
		if to, ok := typed[string](k, key, "a string"); ok {
			k.parser.refs = append(k.parser.refs, reference{k.node, to, k.scope})
		}
	}
	if k.has("$ref") && k.scope.draft < 2019 {
		return // These drafts ignore whatever stands beside it.
	}
	k.anyValue()
	k.numbers()
	k.node.length, k.node.format = k.span("minLength", "maxLength", 0), k.text("format")
	if source, ok := typed[string](k, "pattern", "a string"); ok {
		k.node.pattern = k.pattern(source)
	}
	k.arrays()
	k.objects()
	k.combinations()
}

func (k *keywords) fail(key, wanted string) {
	if k.err == nil {
		k.err = fmt.Errorf("%s: %q must be %s", k.scope.path, key, wanted)
	}
}

// typed returns a keyword's value, and whether it has one of that type.
func typed[T any](k *keywords, key, wanted string) (T, bool) {
	value, ok := k.values[key].(T)
	if !ok && k.has(key) {
		k.fail(key, wanted)
	}
	return value, ok
}

// part adds a node that must hold too.
func (k *keywords) part() *node {
	n := k.parser.add()
	k.node.allOf = append(k.node.allOf, n)
	return n
}

func (k *keywords) parseAt(value any, path string) *node {
	if k.err != nil {
		return nil
	}
	in := k.scope
	if in.path += "/" + path; len(in.path) > 400 {
		in.path = "..." + in.path[len(in.path)-300:]
	}
	var n *node
	n, k.err = k.parser.parse(value, in)
	return n
}

func (k *keywords) schema(key string) *node {
	if !k.has(key) {
		return nil
	}
	return k.parseAt(k.values[key], key)
}

func (k *keywords) schemas(key string) (nodes []*node) {
	list, _ := typed[[]any](k, key, "a list of schemas")
	for i, value := range list {
		nodes = append(nodes, k.parseAt(value, key+"/"+strconv.Itoa(i)))
	}
	return nodes
}

func (k *keywords) schemasByName(key string) map[string]*node {
	o, ok := typed[*object](k, key, "an object")
	if !ok {
		return nil
	}
	nodes := make(map[string]*node, len(o.keys))
	for _, name := range o.keys {
		nodes[name] = k.parseAt(o.values[name], key+"/"+name)
	}
	return nodes
}

func (k *keywords) names(key string, value any) (names []string) {
	list, ok := value.([]any)
	for _, element := range list {
		name, isString := element.(string)
		names, ok = append(names, name), ok && isString
	}
	if !ok {
		k.fail(key, "a list of strings")
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (k *keywords) number(key string) *big.Rat {
	text, ok := typed[json.Number](k, key, "a number")
	if !ok {
		return nil
	}
	n := rational(text)
	if n == nil {
		k.fail(key, "a number within the range of a double")
	}
	return n
}

func (k *keywords) span(minKey, maxKey string, least int) span {
	count := func(key string, otherwise int) int {
		n := k.number(key)
		switch {
		case n == nil:
			return otherwise
		case !n.IsInt() || n.Sign() < 0:
			k.fail(key, "a whole number, and not negative")
		case n.Num().IsInt64():
			return int(n.Num().Int64())
		}
		return math.MaxInt
	}
	return span{count(minKey, least), count(maxKey, math.MaxInt)}
}

func (k *keywords) pattern(source string) *pattern {
	known := k.parser.patterns
	if known[source] == nil {
		if known[source] = (&pattern{source: source}); len(known) > maxPatterns && k.err == nil {
			k.err = fmt.Errorf("it has more than the limit of %d different patterns", maxPatterns)
		}
	}
	return known[source]
}

func (k *keywords) anyValue() {
	if value, ok := k.values["type"]; ok {
		if _, isList := value.([]any); !isList {
			value = []any{value}
		}
		k.node.kinds = 0
		for _, name := range k.names("type", value) {
			named := kindsNamed(name)
			if k.node.kinds |= named; named == 0 {
				k.fail("type", "null, boolean, integer, number, string, array or object")
			}
		}
	}
	if values, ok := typed[[]any](k, "enum", "a list"); ok {
		k.node.enum = make(map[string]any, len(values))
		for _, value := range values {
			k.node.enum[valueKey(value)] = value
		}
	}
	if value, ok := k.values["const"]; ok && k.scope.draft >= 6 {
		k.part().enum = map[string]any{valueKey(value): value}
	}
}

func kindsNamed(name string) kinds {
	if i := slices.Index([]string{"null", "boolean", "integer", "number", "string", "array", "object"}, name); i < 0 {
		return 0
	} else if name != "number" {
		return 1 << i
	}
	return kindNumber
}

func (k *keywords) numbers() {
	k.node.lower, k.node.upper = k.bounds("minimum", "exclusiveMinimum"), k.bounds("maximum", "exclusiveMaximum")
	if k.node.multipleOf = k.number("multipleOf"); k.node.multipleOf != nil && k.node.multipleOf.Sign() <= 0 {
		k.fail("multipleOf", "above zero")
	}
}

func (k *keywords) bounds(key, exclusiveKey string) (bounds []bound) {
	// In draft 4 the exclusive keyword is a flag on the other.
	exclusive, isFlag := k.values[exclusiveKey].(bool)
	if n := k.number(key); n != nil {
		name := key
		if exclusive {
			name = exclusiveKey
		}
		bounds = append(bounds, bound{n, exclusive, fmt.Sprint(name, " ", k.values[key])})
	}
	if !isFlag {
		if n := k.number(exclusiveKey); n != nil {
			bounds = append(bounds, bound{n, true, fmt.Sprint(exclusiveKey, " ", k.values[exclusiveKey])})
		}
	}
	return bounds
}

func (k *keywords) arrays() {
	n := k.node
	n.itemCount = k.span("minItems", "maxItems", 0)
	n.uniqueItems, _ = typed[bool](k, "uniqueItems", "a boolean")
	if _, isTuple := k.values["items"].([]any); isTuple {
		n.prefixItems, n.items = k.schemas("items"), k.schema("additionalItems")
	} else if n.items = k.schema("items"); k.scope.draft >= 2020 {
		n.prefixItems = k.schemas("prefixItems")
	}
	if k.scope.draft >= 6 {
		n.contains, n.containsCount = k.schema("contains"), span{1, math.MaxInt}
	}
	if k.scope.draft >= 2019 {
		n.containsCount, n.unevaluatedItems = k.span("minContains", "maxContains", 1), k.schema("unevaluatedItems")
	}
}

func (k *keywords) objects() {
	n := k.node
	n.propertyCount = k.span("minProperties", "maxProperties", 0)
	if value, ok := k.values["required"]; ok {
		n.required = k.names("required", value)
	}
	n.properties, n.additionalProperties = k.schemasByName("properties"), k.schema("additionalProperties")
	byPattern := k.schemasByName("patternProperties")
	for _, source := range sortedKeys(byPattern) {
		n.patternProperties = append(n.patternProperties, patternProperty{k.pattern(source), byPattern[source]})
	}
	k.dependencies("dependencies")
	if k.scope.draft >= 6 {
		n.propertyNames = k.schema("propertyNames")
	}
	if k.scope.draft >= 2019 {
		k.dependencies("dependentRequired")
		k.dependencies("dependentSchemas")
		n.unevaluatedProperties = k.schema("unevaluatedProperties")
	}
}

// dependencies are conditions: if the object has this property, then that holds.
func (k *keywords) dependencies(key string) {
	o, ok := typed[*object](k, key, "an object")
	if !ok {
		return
	}
	for _, name := range o.sortedKeys() {
		part := k.part()
		part.condition = k.parser.add()
		part.condition.kinds, part.condition.required = kindObject, []string{name}
		if names, isList := o.values[name].([]any); isList {
			part.then = k.parser.add()
			part.then.required = k.names(key, names)
		} else {
			part.then = k.parseAt(o.values[name], key+"/"+name)
		}
	}
}

func (k *keywords) combinations() {
	k.node.allOf = append(k.node.allOf, k.schemas("allOf")...)
	for _, key := range []string{"anyOf", "oneOf"} {
		switch branches := k.schemas(key); {
		case !k.has(key):
		case len(branches) == 0:
			k.fail(key, "a list of at least one schema")
		case k.constants(key):
		case key == "anyOf":
			k.part().anyOf = branches
		default:
			k.part().oneOf = branches
		}
	}
	if not := k.schema("not"); not != nil {
		k.part().not = not
	}
	if k.scope.draft >= 7 && k.has("if") {
		part := k.part()
		part.condition, part.then, part.otherwise = k.schema("if"), k.schema("then"), k.schema("else")
	}
}

// constants takes a union of different constants, which is how an enum's values
// get titles, as an enum. That is far quicker to compare.
func (k *keywords) constants(key string) bool {
	enum := map[string]any{}
	for i, branch := range k.values[key].([]any) {
		o, ok := branch.(*object)
		if !ok || k.scope.draft < 6 || !o.has("const") || slices.ContainsFunc(o.keys, func(key string) bool {
			return !slices.Contains([]string{"const", "title", "description", "$comment", "deprecated"}, key)
		}) {
			return false
		}
		if enum[valueKey(o.values["const"])] = o.values["const"]; len(enum) <= i {
			return false
		}
	}
	k.part().enum = enum
	return true
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return string(sum[:])
}
