package schema

import (
	"errors"
	"fmt"
	"strings"
)

// avroRewriter gives a schema one spelling: primitives as strings, namespaces only
// where they change, aliases with their namespace, and attributes in one
// order. Avro's own Parsing Canonical Form will not do, as it drops defaults.
type avroRewriter struct {
	named map[string]avroType // by full name
	// unfit holds the fields whose default counts as none. One of the wrong type,
	// such as null for a string, is not refused: many schemas in use have one.
	unfit       []*object
	unions      []*object // the fields whose type is one
	emptyValues int
	filled      int // by all defaults so far
	aliasBytes  int // in all aliases so far, with their namespaces
}

type avroType struct {
	canonical any
	defaults  kinds // what a default may be
	// emptyValues is zero if the type's values take bytes, and otherwise the
	// number of values in one.
	emptyValues int
	// fill bounds the bytes that a record in a value of the type takes from defaults.
	fill int
}

// maxFill bounds what a schema's defaults take from other defaults, as a record's
// does for the fields that it leaves out. That can double with each level.
const maxFill = 1 << 22

func (r *avroRewriter) parse(text string) (canonical any, err error) {
	tree, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	t, err := r.rewrite(tree, "")
	return t.canonical, err
}

func avroPrimitive(name string) (avroType, bool) {
	t := avroType{canonical: name}
	switch name {
	case "null":
		t.defaults, t.emptyValues = kindNull, 1
	case "boolean":
		t.defaults = kindBoolean
	case "int", "long":
		t.defaults = kindInteger
	case "float", "double":
		t.defaults = kindNumber | kindString // for "NaN"
	case "bytes", "string":
		t.defaults = kindString
	}
	return t, t.defaults != 0
}

func (r *avroRewriter) rewrite(tree any, namespace string) (avroType, error) {
	switch v := tree.(type) {
	case string:
		return r.lookUp(v, namespace)
	case []any:
		return r.union(v, namespace)
	case *object:
		switch kind := v.text("type"); kind {
		case "record", "error", "enum", "fixed":
			return r.define(v, namespace)
		case "array":
			return r.collection(v, "items", kindArray, namespace)
		case "map":
			return r.collection(v, "values", kindObject, namespace)
		case "":
			return avroType{}, errors.New(`an object has no "type" that is a string`)
		default:
			t, primitive := avroPrimitive(kind)
			if !primitive || len(v.keys) == 1 {
				return r.lookUp(kind, namespace)
			}
			t.canonical = ordered(v, "type")
			return t, nil
		}
	default:
		return avroType{}, fmt.Errorf("%s is not a type", printJSON(tree, false))
	}
}

func (r *avroRewriter) lookUp(name, namespace string) (avroType, error) {
	if t, ok := avroPrimitive(name); ok {
		return t, nil
	}
	for _, full := range []string{fullName(name, namespace), name} {
		if t, ok := r.named[full]; ok {
			t.canonical = full
			if space, short := splitName(full); space == namespace {
				if _, clashes := avroPrimitive(short); !clashes {
					t.canonical = short
				}
			}
			return t, nil
		}
	}
	return avroType{}, fmt.Errorf("the type %q is not defined before its use, nor by a reference", name)
}

func (r *avroRewriter) union(branches []any, namespace string) (avroType, error) {
	union, canonical := avroType{}, []any{}
	for _, branch := range branches {
		t, err := r.rewrite(branch, namespace)
		if err != nil {
			return t, err
		}
		canonical, union.defaults, union.fill = append(canonical, t.canonical), union.defaults|t.defaults, max(union.fill, t.fill)
	}
	union.canonical = canonical
	return union, nil
}

func (r *avroRewriter) collection(o *object, key string, defaults kinds, namespace string) (avroType, error) {
	if !o.has(key) {
		return avroType{}, fmt.Errorf("a type %q has no %q", o.text("type"), key)
	}
	element, err := r.rewrite(o.values[key], namespace)
	if defaults == kindArray {
		// The decoder takes up to this many elements that have no bytes.
		r.emptyValues = max(r.emptyValues, 4096*element.emptyValues)
	}
	o.set(key, element.canonical)
	return avroType{canonical: ordered(o, "type", key), defaults: defaults, fill: element.fill}, err
}

func (r *avroRewriter) define(o *object, enclosing string) (t avroType, err error) {
	namespace, stated := o.values["namespace"].(string)
	if !stated {
		namespace = enclosing
	}
	namespace, name := splitName(fullName(o.text("name"), namespace))
	if name == "" {
		return t, fmt.Errorf("a type %q has no name", o.text("type"))
	}
	full := fullName(name, namespace)
	if len(full) > maxNameBytes {
		return t, errLongName
	}
	o.set("name", name)
	aliases, _ := o.values["aliases"].([]any)
	for i, alias := range aliases {
		if alias, ok := alias.(string); ok {
			alias = fullName(alias, namespace)
			if aliases[i], r.aliasBytes = alias, r.aliasBytes+len(alias); r.aliasBytes > MaxBytes {
				return t, errTooLarge
			}
		}
	}
	if o.set("namespace", namespace); namespace == enclosing {
		o.remove("namespace")
	}
	t.defaults = kindString
	if kind := o.text("type"); kind == "record" || kind == "error" {
		r.named[full] = avroType{defaults: kindObject, fill: maxFill} // Its fields may refer to it.
		if t, err = r.fields(o, namespace); err != nil {
			return t, err
		}
	} else if kind == "fixed" && printJSON(o.values["size"], false) == "0" {
		t.emptyValues = 1
	}
	r.named[full] = t
	t.canonical = ordered(o, "type", "name", "namespace", "doc", "fields", "symbols", "size", "default")
	return t, nil
}

// fields rewrites a record's fields, and returns all of its type but the text.
func (r *avroRewriter) fields(o *object, namespace string) (avroType, error) {
	record := avroType{defaults: kindObject}
	fields, ok := o.values["fields"].([]any)
	if !ok {
		return record, fmt.Errorf(`the record %q has no list of "fields"`, o.text("name"))
	}
	empty, takesBytes, ownFill := 0, false, 0
	for i, f := range fields {
		field, ok := f.(*object)
		if !ok || !field.has("type") {
			return record, fmt.Errorf(`field %d of the record %q has no "type"`, i+1, o.text("name"))
		}
		t, err := r.rewrite(field.values["type"], namespace)
		if err != nil {
			return record, fmt.Errorf("field %q: %w", field.text("name"), err)
		}
		field.set("type", t.canonical)
		if field.text("order") == "ascending" {
			field.remove("order")
		}
		field = ordered(field, "name", "type", "doc", "default", "order", "aliases")
		ownFill += r.checkDefault(field, t)
		if _, isUnion := t.canonical.([]any); isUnion {
			r.unions = append(r.unions, field)
		}
		fields[i], record.fill = field, max(record.fill, t.fill, ownFill)
		empty, takesBytes = min(empty+t.emptyValues, maxEmptyValues), takesBytes || t.emptyValues == 0
	}
	if r.emptyValues = max(r.emptyValues, empty); !takesBytes {
		record.emptyValues = empty + 1
	}
	return record, nil
}

// checkDefault returns a bound on the size of a field's default, once it is filled in.
func (r *avroRewriter) checkDefault(field *object, t avroType) int {
	value, ok := field.values["default"]
	if !ok {
		return 0
	}
	text := printJSON(value, false)
	records := strings.Count(text, "{")
	if kind, ok := t.canonical.(*object); ok && kind.text("type") == "map" {
		records--
	}
	if kindOf(value)&t.defaults == 0 || records > 0 && t.fill > (maxFill-1-r.filled)/records {
		r.unfit = append(r.unfit, field)
		return 0
	}
	r.filled += records * t.fill
	return len(text) + records*t.fill
}

// moveNullsLast rewrites the fields that have no default and whose union starts with
// null, and reports whether there were any. The library gives such a field the
// default null, which the specification and other readers do not.
func (r *avroRewriter) moveNullsLast() (moved bool) {
	for _, field := range r.unions {
		branches := field.values["type"].([]any)
		if field.has("default") || len(branches) < 2 {
			continue
		}
		if o, isObject := branches[0].(*object); branches[0] != "null" && (!isObject || o.text("type") != "null") {
			continue
		}
		field.set("type", append(branches[1:], "null"))
		moved = true
	}
	return moved
}

// ordered returns a copy of o with the given keys first, and the others sorted.
func ordered(o *object, first ...string) *object {
	result := newObject()
	for _, key := range append(first, o.sortedKeys()...) {
		if o.has(key) {
			result.set(key, o.values[key])
		}
	}
	return result
}

func fullName(name, namespace string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return join(namespace, name)
}

func splitName(full string) (namespace, name string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}
