package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"
)

func braces(keywords string) string { return "{" + strings.ReplaceAll(keywords, "'", `"`) + "}" }

const (
	closed   = `,'additionalProperties':false`
	justA    = `'properties':{'a':{'type':'string'}}`
	aAndB    = `'properties':{'a':{'type':'string'},'b':{'type':'integer'}}`
	created  = `{'type':'object','required':['kind'],'properties':{'kind':{'const':'created'}}}`
	shipped  = `{'type':'object','required':['kind'],'properties':{'kind':{'const':'shipped'}}}`
	draft4   = `'$schema':'http://json-schema.org/draft-04/schema#',`
	draft20  = `'$schema':'https://json-schema.org/draft/2020-12/schema',`
	treeOpen = `'properties':{'children':{'items':{'$ref':'#'}},'value':`
)

func TestJSONSchemaRules(t *testing.T) {
	checkRules(t, JSON, braces, false, []rule{
		{"wider type", `'type':'integer'`, `'type':['number','null']`, ""},
		{"narrower type", `'properties':{'a':{'type':'number'}}`, `'properties':{'a':{'type':'integer'}}`, "a: the writer allows a fraction"},
		{"looser bounds", `'minimum':1,'exclusiveMaximum':5,'maxLength':3`, `'minimum':0,'maximum':5,'maxLength':4`, ""},
		{"tighter minimum", `'minimum':1`, `'exclusiveMinimum':1`, "the reader's exclusiveMinimum 1 is tighter"},
		{"draft 4's bounds", draft4 + `'minimum':1,'exclusiveMinimum':true`, `'exclusiveMinimum':1`, ""},
		{"tighter length", `'items':{}`, `'items':{'maxLength':3}`, "[]: the reader's maxLength 3"},
		{"multiple", `'multipleOf':0.3`, `'multipleOf':0.1`, ""},
		{"larger enum", `'enum':[1,'a']`, `'enum':['b','a',1.0]`, ""},
		{"smaller enum", `'enum':[1,'a']`, `'enum':[1]`, `the writer allows "a"`},
		{"titled enum", `'oneOf':[{'const':1,'title':'a'},{'const':2}]`, `'oneOf':[{'const':1},{'const':3}]`, "the writer allows 2"},
		{"enum to type", `'enum':['a']`, `'type':'string'`, ""},
		{"fewer required", `'required':['a','b']`, `'required':['a']`, ""},
		{"more required", justA, justA + `,'required':['a']`, "a: the reader requires it"},
		{"added to open", justA, aAndB, "b: a property may not be added while additionalProperties is open"},
		{"removed from open", aAndB, justA, ""},
		{"added to closed", justA + closed, aAndB + closed, ""},
		{"removed from closed", aAndB + closed, justA + closed, "b: a property may not be removed"},
		{"opened", justA + closed, justA, ""},
		{"closed", justA, justA + closed, "additionalProperties are tighter"},
		{"closed by unevaluatedProperties", draft20 + justA + `,'unevaluatedProperties':false`, draft20 + aAndB + `,'unevaluatedProperties':false`, ""},
		{"annotations", `'title':'a'`, `'description':'b','default':1`, ""},
		{"made nullable", `'type':'string'`, `'oneOf':[{'type':'null'},{'type':'string'}]`, ""},
		{"another event", `'oneOf':[` + created + `]`, `'oneOf':[` + shipped + `,` + created + `]`, ""},
		{"an event less", `'oneOf':[` + shipped + `,` + created + `]`, `'oneOf':[` + created + `]`, "takes an object that the writer allows (in the writer's branch 1)"},
		{"overlapping oneOf", `'oneOf':[{'type':'object'}]`, `'oneOf':[{'type':'object'},` + created + `]`, "both branch 1 and branch 2"},
		{"unchanged overlap", `'oneOf':[{` + justA + `},{` + aAndB + `}],'maxLength':1`, `'oneOf':[{` + justA + `},{` + aAndB + `}]`, ""},
		{"recursive", treeOpen + `{'type':'integer'}}`, treeOpen + `{'type':'number'}}`, ""},
		{"recursive and tighter", treeOpen + `{'type':'number'}}`, treeOpen + `{'type':'integer'}}`, "value: the writer allows a fraction"},
		{"moved to a definition", justA, `'$ref':'#/definitions/x','definitions':{'x':{` + justA + `}}`, ""},
		{"looser then", `'if':{'required':['a']},'then':{'required':['b','c']}`, `'if':{'required':['a']},'then':{'required':['b']}`, ""},
		{"kept look-ahead", `'pattern':'^(?!a)','maxLength':1`, `'pattern':'^(?!a)'`, ""},
		{"new look-ahead", `'enum':['a']`, `'pattern':'^(?!a)'`, "the reader has the pattern"},
	})
	checkRules(t, JSON, braces, true, []rule{
		{"lenient: added to open", justA, aAndB, ""},
		{"lenient: removed from closed", aAndB + closed, justA + closed, ""},
		{"lenient: overlapping oneOf", `'oneOf':[{'type':'object'}]`, `'oneOf':[{'type':'object'},` + created + `]`, ""},
		{"lenient: added and required", justA, aAndB + `,'required':['b']`, "b: the reader requires it"},
		{"lenient: another type", justA, `'properties':{'a':{'type':'null'}}`, "a: the writer allows a string"},
	})
}

func TestJSONSchemaComparisonIsBounded(t *testing.T) {
	doubling := func(last string) *Schema {
		defs := `'d60':` + last
		for i := range 60 {
			defs += fmt.Sprintf(`,'d%d':{'anyOf':[{'$ref':'#/$defs/d%d'},{'$ref':'#/$defs/d%[2]d'}]}`, i, i+1)
		}
		return mustParse(t, JSON, braces(`'$ref':'#/$defs/d0','$defs':{`+defs+`}`))
	}
	if got := fmt.Sprint(doubling(`{'type':'string'}`).Reads(doubling(`{'type':'number'}`), false)); !strings.Contains(got, "too complex") {
		t.Fatal(got)
	}
}

func TestLargeJSONSchemasAreCompared(t *testing.T) {
	wide := func(count int) *Schema {
		var properties []string
		for i := range count {
			properties = append(properties, fmt.Sprintf(`'p%d':{'oneOf':[{'type':'null'},{'type':'string','maxLength':%d}]}`, i, count))
		}
		return mustParse(t, JSON, braces(`'properties':{`+strings.Join(properties, ",")+`}`+closed))
	}
	if problems := wide(10_001).Reads(wide(10_000), false); problems != nil {
		t.Fatal(problems)
	}
}

// jsonValues are few, so that generated schemas tell them apart in many ways.
const jsonValues = `[null,true,false,-1,0,1,2,2.0,3,4,6,0.5,1.5,"","a","b","ab","abc",
	[],[1],["a"],[1,1],[1,2],[1,"a"],["a",1],[1,2,"a"],[[]],[[1]],[{}],[{"a":1}],[null,0.5],
	{},{"a":1},{"a":"a"},{"a":null},{"b":1},{"b":"ab"},{"c":2},{"c":"b"},{"ab":1},{"ab":"a"},{"d":0},{"a":1,"b":2},{"a":"a","b":1},
	{"a":2,"b":"b","c":3},{"a":{}},{"a":{"a":1}},{"a":{"a":"a"}},{"a":{"b":1}},{"a":[1]},{"b":{"a":{"a":0.5}}}]`

// drawKeyword adds one keyword to a schema. Below is whether the schema applies
// to a part of the value, where it may refer to the root.
func drawKeyword(t *rapid.T, schema map[string]any, values []any, depth int, below bool) {
	keywords := strings.Fields(`type type type enum const minimum maximum exclusiveMinimum exclusiveMaximum multipleOf
		minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains pattern uniqueItems required required dependentRequired`)
	if depth > 0 {
		keywords = append(strings.Fields(`properties properties properties additionalProperties additionalProperties patternProperties oneOf oneOf anyOf allOf
			items prefixItems contains propertyNames not if unevaluatedProperties unevaluatedItems dependentSchemas`), keywords...)
	}
	if below {
		keywords = append(keywords, "$ref", "$ref")
	}
	// Not rapid's own choice, which favours the first few.
	pick := func(n int) int { return int(rapid.Uint64().Draw(t, "pick") * 0x9E3779B97F4A7C15 >> 33 % uint64(n)) }
	word := func(words string) string { return strings.Fields(words)[pick(len(strings.Fields(words)))] }
	sub := func(below bool) any {
		if pick(6) == 1 {
			return pick(3) == 0
		}
		s := map[string]any{}
		for range 1 + pick(2) {
			drawKeyword(t, s, values, depth-1, below)
		}
		return s
	}
	switch key := keywords[pick(len(keywords))]; key {
	case "type":
		schema[key] = json.RawMessage(word(`"object" "object" "array" "string" "integer" "number" ["null","string"] ["boolean","number"]`))
	case "enum":
		schema[key] = []any{values[pick(len(values))], "z", values[pick(len(values))]}
	case "const":
		schema[key] = values[pick(len(values))]
	case "multipleOf":
		schema[key] = json.Number(word("0.5 1 2 3"))
	case "pattern":
		schema[key] = word("^a b$")
	case "uniqueItems":
		schema[key] = true
	case "required":
		schema[key] = []string{word("a b c")}
	case "dependentRequired":
		schema[key] = map[string]any{word("a b"): []string{word("b c")}}
	case "$ref":
		schema[key] = "#"
	case "properties":
		schema[key] = map[string]any{"a": sub(true), word("a b c"): sub(true)}
	case "patternProperties":
		schema[key] = map[string]any{word("^a b$"): sub(true)}
	case "dependentSchemas":
		schema[key] = map[string]any{word("a b"): sub(below)}
	case "oneOf", "anyOf", "allOf":
		schema[key] = []any{sub(below), sub(below)}
	case "prefixItems":
		schema[key] = []any{sub(true), sub(true)}[:1+pick(2)]
	case "if":
		schema[key], schema["then"], schema["else"] = sub(below), sub(below), sub(below)
	case "not":
		schema[key] = sub(below)
	case "additionalProperties", "items", "contains", "propertyNames", "unevaluatedProperties", "unevaluatedItems":
		schema[key] = sub(true)
	default:
		schema[key] = pick(4)
	}
}

// change returns a copy of a schema in which one subschema has gained or lost a keyword.
func change(t *rapid.T, schema any, values []any) any {
	s, ok := schema.(map[string]any)
	if !ok {
		return schema != true
	}
	s = maps.Clone(s)
	key := rapid.SampledFrom(append(sortedKeys(s), "")).Draw(t, "keyword")
	switch descend := rapid.IntRange(0, 3).Draw(t, "descend") < 3; {
	case key == "":
		drawKeyword(t, s, values, 1, false)
	case descend && strings.Contains(" oneOf anyOf allOf prefixItems ", " "+key+" "):
		list := append([]any{}, s[key].([]any)...)
		list[0], s[key] = change(t, list[0], values), list
	case descend && strings.Contains(" properties patternProperties dependentSchemas ", " "+key+" "):
		named := maps.Clone(s[key].(map[string]any))
		name := rapid.SampledFrom(sortedKeys(named)).Draw(t, "name")
		named[name], s[key] = change(t, named[name], values), named
	case descend && strings.Contains(" additionalProperties items contains propertyNames not if then else ", " "+key+" "):
		s[key] = change(t, s[key], values)
	default:
		delete(s, key)
	}
	return s
}

// TestCompatibleJSONSchemaReadsTheWritersData has another library say which values are valid.
func TestCompatibleJSONSchemaReadsTheWritersData(t *testing.T) {
	decoded, _ := jsonschema.UnmarshalJSON(strings.NewReader(jsonValues))
	values := decoded.([]any)
	compile := func(t *rapid.T, schema any) (*Schema, []bool) {
		document := maps.Clone(schema.(map[string]any))
		document["$schema"] = "https://json-schema.org/draft/2020-12/schema"
		text, _ := json.Marshal(document)
		ours, compiler := mustParse(t, JSON, string(text)), jsonschema.NewCompiler()
		tree, _ := jsonschema.UnmarshalJSON(strings.NewReader(string(text)))
		if err := compiler.AddResource("mem:///s", tree); err != nil {
			t.Fatal(err)
		}
		theirs, valid := compiler.MustCompile("mem:///s"), make([]bool, len(values))
		for i, value := range values {
			valid[i] = theirs.Validate(value) == nil
			data, _ := json.Marshal(value)
			if _, err := ours.Encode(nil, data, ""); (err == nil) != valid[i] {
				t.Fatalf("%s against %s: the library says %v, and we say %v", data, text, valid[i], err)
			}
		}
		return ours, valid
	}
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		first := map[string]any{}
		for range rapid.IntRange(1, 4).Draw(t, "keywords") {
			drawKeyword(t, first, values, 2, false)
		}
		var schemas []*Schema
		var valid [][]bool
		for schema := any(first); len(schemas) < 8; schema = change(t, schema, values) {
			s, v := compile(t, schema)
			schemas, valid = append(schemas, s), append(valid, v)
		}
		for r, reader := range schemas {
			for w, writer := range schemas {
				compatible := reader.Reads(writer, false) == nil
				if reader.Text != writer.Text {
					verdicts[compatible]++
				}
				for i, value := range values {
					if compatible && valid[w][i] && !valid[r][i] {
						t.Fatalf("%s\nis said to read\n%s\nbut refuses %v", reader.Text, writer.Text, value)
					}
				}
			}
		}
	})
	if verdicts[true] < 500 || verdicts[false] < 500 {
		t.Errorf("the cases are one-sided: %v", verdicts)
	}
}
