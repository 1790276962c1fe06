package search

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

const maxPathSteps = 16

// fieldTest is a condition on a field of a JSON document: a path, and then nothing
// if the field only has to exist, or else an operator and a value.
//
//	customer.id = 42    total >= 100    items.sku ~ blue    items[0].sku != "7"
//
// Where the path meets an array and gives no index, one element that passes is enough.
type fieldTest struct {
	path     []step
	operator string
	value    string
	isNumber bool // the value is a number, and not in quotes
	quoted   bool
	number   float64
	part     *text // for ~
}

type step struct {
	name    string // escaped, since gjson's own paths can build output of any size
	isIndex bool
}

var (
	conditionSyntax = regexp.MustCompile(`(?s)^\s*(?:\$?\.)?((?:"(?:[^"\\]|\\.)*"|[^"=!<>~])*?)\s*(?:(==?|!=|<=?|>=?|~)\s*(.*?)\s*)?$`)
	stepSyntax      = regexp.MustCompile(`^(?:("(?:[^"\\]|\\.)*")|\[(\d+)\]|([^".\[\]]+))(?:\.|$|(\[))`)
	numberSyntax    = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d+)?$`)
)

func parseField(term string) (t fieldTest, err error) {
	wrong := func(why string) error {
		return fmt.Errorf("the field %q %s: write PATH, or PATH, one of = != < <= > >= ~ and a value, as in customer.id=42", term, why)
	}
	parts := conditionSyntax.FindStringSubmatch(term)
	if parts == nil {
		return t, wrong("is no condition")
	}
	t.operator, t.value = strings.Replace(parts[2], "==", "=", 1), parts[3]
	if t.path = parsePath(parts[1]); len(t.path) == 0 || len(t.path) > maxPathSteps {
		return t, wrong(fmt.Sprintf("needs a path of 1 to %d names with dots between them", maxPathSteps))
	}
	if t.operator != "" && t.value == "" {
		return t, wrong("has no value")
	}
	if t.quoted = strings.HasPrefix(t.value, `"`); t.quoted && json.Unmarshal([]byte(t.value), &t.value) != nil {
		return t, wrong("has a value whose quotes do not close at its end")
	}
	if t.isNumber = !t.quoted && numberSyntax.MatchString(t.value); t.isNumber {
		t.number, _ = strconv.ParseFloat(t.value, 64) // One that is out of range is infinite.
	}
	if t.operator == "~" {
		t.part = newText(t.value)
	}
	return t, nil
}

// parsePath returns nil if the path is malformed.
func parsePath(rest string) (path []step) {
	for rest != "" {
		parts := stepSyntax.FindStringSubmatch(rest)
		if parts == nil {
			return nil
		}
		name := parts[2] + parts[3]
		if parts[1] != "" && json.Unmarshal([]byte(parts[1]), &name) != nil {
			return nil
		}
		_, err := strconv.ParseUint(name, 10, 31)
		path = append(path, step{gjson.Escape(name), err == nil})
		rest = rest[len(parts[0])-len(parts[4]):]
	}
	return path
}

func matchFields(tests []fieldTest, document []byte) bool {
	if len(tests) == 0 {
		return true
	}
	document = bytes.TrimLeft(bytes.TrimPrefix(document, []byte("\ufeff")), " \t\r\n")
	if len(document) == 0 || document[0] != '{' && document[0] != '[' {
		return false
	}
	root := gjson.Parse(string(document))
	for i := range tests {
		if !tests[i].matchAt(root, tests[i].path) {
			return false
		}
	}
	return json.Valid(document) // gjson does not check it, and few records get this far.
}

func (t *fieldTest) matchAt(node gjson.Result, path []step) (passes bool) {
	if !node.IsArray() || len(path) > 0 && path[0].isIndex || len(path) == 0 && t.operator == "" {
		return t.descend(node, path)
	}
	node.ForEach(func(_, element gjson.Result) bool {
		passes = t.descend(element, path)
		return !passes
	})
	return passes
}

func (t *fieldTest) descend(node gjson.Result, path []step) bool {
	if len(path) == 0 {
		return node.Exists() && t.holds(node)
	}
	return node.Type == gjson.JSON && t.matchAt(node.Get(path[0].name), path[1:])
}

func (t *fieldTest) holds(field gjson.Result) bool {
	content := field.Raw
	if field.Type == gjson.String {
		content = field.Str
	}
	switch t.operator {
	case "":
		return true
	case "~":
		return t.part.index([]byte(content)) >= 0
	}
	order, ordered := t.compare(field, content)
	switch t.operator {
	case "=":
		return ordered && order == 0
	case "!=":
		return !ordered || order != 0
	case "<":
		return ordered && order < 0
	case "<=":
		return ordered && order <= 0
	case ">":
		return ordered && order > 0
	}
	return ordered && order >= 0
}

// compare takes a number in a string for a number, since Protobuf's JSON quotes those of 64 bits.
func (t *fieldTest) compare(field gjson.Result, content string) (order int, ordered bool) {
	if t.isNumber {
		number, err := strconv.ParseFloat(content, 64)
		if order = cmp.Compare(number, t.number); order == 0 && number != 0 {
			order = compareIntegers(content, t.value)
		}
		return order, err == nil && (field.Type == gjson.Number || numberSyntax.MatchString(content))
	}
	order = strings.Compare(content, t.value)
	return order, field.Type == gjson.String || order == 0 && !t.quoted
}

// compareIntegers tells apart numbers that round to the same float64, as long ids do.
func compareIntegers(a, b string) int {
	if strings.ContainsAny(a, ".eE") || strings.ContainsAny(b, ".eE") {
		return 0
	}
	x, y := strings.TrimLeft(a, "-0"), strings.TrimLeft(b, "-0")
	order := cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
	if strings.HasPrefix(a, "-") {
		return -order
	}
	return order
}
