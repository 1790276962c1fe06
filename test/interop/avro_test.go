//go:build interop

package interop

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/registry/schema"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// avroWriter writes a schema from a list of choices. Changing a few choices gives a similar schema.
type avroWriter struct {
	choices map[string]int // by place in the schema
	random  *rand.Rand
	defined []string
}

func (w *avroWriter) pick(place string, options ...string) string {
	if _, chosen := w.choices[place]; !chosen {
		w.choices[place] = w.random.IntN(1000)
	}
	return options[w.choices[place]%len(options)]
}

// write returns a type, what no other branch of its union may be, and a default if it has an easy one.
func (w *avroWriter) write(at string, depth int, inUnion bool) (text, kind, value string) {
	kinds := strings.Fields("null boolean int long float double string bytes date enum enum fixed known")
	if depth > 0 {
		kinds = append(kinds, "record", "record", "record", "array", "map")
		if !inUnion {
			kinds = append(kinds, "union", "union", "union", "union", "union")
		}
	}
	switch kind = w.pick(at+"kind", kinds...); kind {
	case "date":
		return `{"type":"int","logicalType":"date"}`, "int", "0"
	case "known":
		name := w.pick(at+"name", w.defined...)
		return `"` + name + `"`, name, ""
	case "array":
		items, _, _ := w.write(at+"i", depth-1, false)
		return `{"type":"array","items":` + items + `}`, kind, "[]"
	case "map":
		values, _, _ := w.write(at+"v", depth-1, false)
		return `{"type":"map","values":` + values + `}`, kind, "{}"
	case "union":
		return w.union(at, depth)
	case "record", "enum", "fixed":
		return w.named(at, kind, depth)
	default:
		return `"` + kind + `"`, kind, map[string]string{"null": "null", "boolean": "true", "int": "1", "long": "1", "string": `""`, "bytes": `""`}[kind]
	}
}

func (w *avroWriter) union(at string, depth int) (text, kind, value string) {
	var branches, kinds []string
	for _, place := range w.pick(at+"branches", "a", "ab", "ba", "abc", "bc") {
		if branch, kind, first := w.write(at+string(place), depth-1, true); !slices.Contains(kinds, kind) {
			if branches, kinds = append(branches, branch), append(kinds, kind); len(branches) == 1 {
				value = first
			}
		}
	}
	return "[" + strings.Join(branches, ",") + "]", "union", value
}

func (w *avroWriter) named(at, kind string, depth int) (text, name, value string) {
	name = w.pick(at+"space", "p.", "p.", "q.") + w.pick(at+"name", "A", "A", "B") + at
	w.defined = append(w.defined, name)
	text = fmt.Sprintf(`{"type":%q,"name":%q%s,`, kind, name, w.pick(at+"aliases", "", "", `,"aliases":["p.A`+at+`"]`, `,"aliases":["B`+at+`"]`))
	switch kind {
	case "enum":
		return text + `"symbols":` + w.pick(at+"symbols", `["X"]`, `["X","Y"]`, `["Z","X"]`, `["X"],"default":"X"`) + "}", name, `"X"`
	case "fixed":
		return text + `"size":` + w.pick(at+"size", "1", "2") + "}", name, ""
	}
	var fields []string
	for _, place := range w.pick(at+"fields", "x", "xy", "yx", "xyz", "yz") {
		at := at + string(place)
		kind, _, value := w.write(at, depth-1, false)
		field := fmt.Sprintf(`{"type":%s,"name":%s`, kind, strings.ReplaceAll(w.pick(at+"field", `"_"`, `"_"`, `"_2"`, `"_2","aliases":["_"]`), "_", string(place)))
		if w.pick(at+"default", "yes", "no") == "yes" && value != "" {
			field += `,"default":` + value
		}
		fields = append(fields, field+"}")
	}
	return text + `"fields":[` + strings.Join(fields, ",") + "]}", name, ""
}

func (w *avroWriter) schema() string {
	w.defined = nil
	text, _, _ := w.named("", "record", 3)
	return text
}

func TestAvroVerdictsAgreeWithJava(t *testing.T) {
	t.Parallel()
	var pairs [][2]string
	var input strings.Builder
	for seed := range uint64(2500) {
		w := &avroWriter{choices: map[string]int{}, random: rand.New(rand.NewPCG(seed, 0))}
		a, b := w.schema(), ""
		for changes := 1 + w.random.IntN(3); changes > 0 || a == b; changes-- {
			places := slices.Sorted(maps.Keys(w.choices))
			delete(w.choices, places[w.random.IntN(len(places))])
			b = w.schema()
		}
		pairs = append(pairs, [2]string{a, b}, [2]string{b, a})
		fmt.Fprintf(&input, "%s\t%s\n%[2]s\t%[1]s\n", a, b)
	}
	java := testkit.Command(testkit.Context(t), javaCommand(t, "avro", "test", "interop", "clients", "avro", "pom.xml")...)
	java.Stdin = strings.NewReader(input.String())
	lines := strings.Split(strings.TrimSpace(testkit.Run(t, java).OK(t)), "\n")
	verdicts, disagreements := map[string]int{}, 0
	for i, pair := range pairs {
		verdict, printed, _ := strings.Cut(lines[i], "\t")
		var parsed []*schema.Schema
		for _, text := range []string{pair[0], pair[1], printed} {
			s, err := schema.Parse(schema.Avro, text, nil)
			if err != nil {
				t.Fatalf("%v\n%s", err, text)
			}
			parsed = append(parsed, s)
		}
		verdicts[verdict]++
		if problems := parsed[0].Reads(parsed[1], false); (problems == nil) != (verdict == "COMPATIBLE") {
			if disagreements++; disagreements < 5 {
				t.Errorf("Java says %s, and we say %v\nreader %s\nwriter %s", verdict, problems, pair[0], pair[1])
			}
		}
		// A Java client sends what Avro prints, and must find the schema that was registered from a file.
		if parsed[0].Text != parsed[2].Text {
			t.Fatalf("%s\nis not the same schema as\n%s", parsed[0].Text, parsed[2].Text)
		}
	}
	if t.Logf("%v, with %d disagreements", verdicts, disagreements); verdicts["COMPATIBLE"] < 1000 || verdicts["INCOMPATIBLE"] < 1000 {
		t.Error("the pairs are one-sided")
	}
}
