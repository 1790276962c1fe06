package schema

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

func TestMain(m *testing.M) { testutil.SeededMain(m) }

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func mustParse(t fataler, kind Type, text string, imports ...Import) *Schema {
	t.Helper()
	s, err := Parse(kind, text, imports)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return s
}

// rule is a pair of schemas, and part of the refusal, or "" if the reader reads the writer.
type rule struct{ name, writer, reader, refusal string }

func checkRules(t *testing.T, kind Type, wrap func(string) string, lenient bool, rules []rule) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			problems := mustParse(t, kind, wrap(r.reader)).Reads(mustParse(t, kind, wrap(r.writer)), lenient)
			if got := fmt.Sprint(problems); (r.refusal == "") != (problems == nil) || !strings.Contains(got, r.refusal) {
				t.Errorf("got %s, want %q", got, r.refusal)
			}
		})
	}
}

func TestRefusedSchemas(t *testing.T) {
	deep := MaxDepth + 1
	var chain strings.Builder
	for i := range deep {
		fmt.Fprintf(&chain, `"d%d":{"$ref":"#/$defs/d%d"},`, i, i+1)
	}
	for _, c := range []struct {
		kind       Type
		text, want string
	}{
		{"XML", "<a/>", "not AVRO, JSON or PROTOBUF"},
		{Avro, " \n", "empty"},
		{Avro, "\"\xff\"", "not UTF-8"},
		{Avro, strings.Repeat(" ", MaxBytes) + `"int"`, "limit of 2097152 bytes"},
		{Avro, strings.Repeat("[", MaxBytes), "limit of 256 levels"},
		{Avro, "{\n\"type\": \"int\",\n}", "line 3"},
		{Avro, `"int" "long"`, "text follows"},
		{Avro, `{"type":"record","name":"A","fields":[{"name":"b","type":"B"}]}`, `field "b": the type "B" is not defined`},
		{Avro, `["int","int"]`, "duplicate"},
		{Protobuf, "syntax = \"proto3\";\nmessage A { B b = 1; }", "2:13"},
		{Protobuf, "option (a) = " + strings.Repeat("{a:", MaxBytes/4), "limit of 256 levels"},
		{Protobuf, "message A{" + strings.Repeat("oneof o{}", maxOneofs+1), "limit of 5000 oneofs"},
		{JSON, `{"properties":{"a":{"minimum":"1"}}}`, `#/properties/a: "minimum" must be a number`},
		{JSON, `{"type":"text"}`, `"type" must be`},
		{JSON, `{"maximum":1e999999999}`, "range of a double"},
		{JSON, `{"$ref":"#/definitions/a"}`, "nothing is there"},
		{JSON, `{"anyOf":[{"$ref":"#"}]}`, "back to itself"},
		{JSON, fmt.Sprintf(`{"$defs":{%s"d%d":true}}`, &chain, deep), "limit of 256 levels"},
		{JSON, `{"allOf":[` + strings.Repeat("{},", maxSubschemas+1) + `{}]}`, "limit of 100000 subschemas"},
	} {
		if _, err := Parse(c.kind, c.text, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60s: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestNoFileOrURLIsRead(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema caused a request") }))
	defer server.Close()
	dir := t.TempDir()
	t.Chdir(dir)
	for name, text := range map[string]string{"a.json": "{}", "a.proto": `syntax = "proto3";`} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, ref := range []string{server.URL + "/a.json", "a.json", "file://" + filepath.ToSlash(dir) + "/a.json"} {
		if _, err := Parse(JSON, fmt.Sprintf(`{"$schema":%q,"$ref":%[1]q}`, ref), nil); err == nil || !strings.Contains(err.Error(), "not among the references") {
			t.Errorf("%s: %v", ref, err)
		}
	}
	for _, path := range []string{"a.proto", "../a.proto", filepath.ToSlash(dir) + "/a.proto"} {
		if _, err := Parse(Protobuf, fmt.Sprintf(`import %q;`, path), nil); err == nil || !strings.Contains(err.Error(), "not among the references") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestLayoutDoesNotChangeTheText(t *testing.T) {
	for _, c := range []struct {
		kind Type
		a, b string
	}{
		{Avro, `{"type":"string"}`, "\ufeff \"string\"\r\n"},
		{
			Avro,
			`{"fields":[{"type":{"type":"int"},"name":"n","order":"ascending"},{"name":"next","type":["null","a.b.L"]}],"name":"a.b.L","type":"record"}`,
			`{"type":"record","name":"L","namespace":"a.b","fields":[{"name":"n","type":"int"},{"name":"next","type":["null","L"]}]}`,
		},
		{JSON, `{"title":"\u00e9\/"}`, "{\r\n\t\"title\": \"é/\"\r\n}"},
		{Protobuf, `syntax="proto3";package p;message A{.p.A a=1;}`, "\ufeff// About.\r\nsyntax = 'proto3';\r\npackage p;\r\nmessage A {\r\n\tA a = 1; // {\r\n}"},
		{
			Protobuf, `syntax="proto3";message A{map<string,int32> tags=1;}`,
			`syntax="proto3";message A{repeated .A.TagsEntry tags=1; message TagsEntry{option map_entry=true; string key=1; int32 value=2;}}`,
		},
	} {
		if a, b := mustParse(t, c.kind, c.a).Text, mustParse(t, c.kind, c.b).Text; a != b {
			t.Errorf("%s\ndiffers from\n%s", a, b)
		}
	}
}

func TestAProtobufCommentEndsWithAnyLineEnding(t *testing.T) {
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		if got := mustParse(t, Protobuf, "// A comment"+ending+"message M {}"+ending).Text; !strings.Contains(got, "message M") {
			t.Errorf("%q gave %q", ending, got)
		}
	}
}

func TestNormalizingSortsWhatHasNoOrder(t *testing.T) {
	for kind, texts := range map[Type][2]string{
		JSON: {`{"type":"object","properties":{"b":{},"a":{}}}`, `{"properties":{"a":{},"b":{}},"type":"object"}`},
		Protobuf: {
			`syntax="proto3";import "google/type/date.proto";import "google/protobuf/any.proto";message A{int32 c=3;oneof o{int32 d=4;int32 a=1;}optional int32 b=2;}`,
			`syntax="proto3";import "google/protobuf/any.proto";import "google/type/date.proto";message A{optional int32 b=2;int32 c=3;oneof o{int32 a=1;int32 d=4;}}`,
		},
	} {
		a, b := mustParse(t, kind, texts[0]), mustParse(t, kind, texts[1])
		normalA, errA := a.Normalized()
		normalB, errB := b.Normalized()
		if a.Text == b.Text || normalA != normalB || errA != nil || errB != nil {
			t.Errorf("%s (%v)\n%s (%v)", normalA, errA, normalB, errB)
		}
	}
}

func TestEveryBuiltinImportCompiles(t *testing.T) {
	err := fs.WalkDir(builtin, "builtin", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			mustParse(t, Protobuf, fmt.Sprintf("import %q;", strings.TrimPrefix(path, "builtin/")))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// examples have a schema of each type with an import, and a value.
var examples = []struct {
	kind                 Type
	text, message, value string
	imported             Import
}{
	{
		kind: Avro, imported: Import{"shop.Item", `{"type":"record","name":"Item","namespace":"shop","fields":[{"name":"sku","type":"string"}]}`},
		text: `{"type":"record","name":"Order","namespace":"shop","fields":[{"name":"id","type":"long"},{"name":"note","type":["null","string"]},
			{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"items","type":{"type":"array","items":"Item"}},
			{"name":"total","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}`,
		value: `{"id":9007199254740993,"note":"é","at":1700000000000,"items":[{"sku":"a"}],"total":"\u0004\u00d2"}`,
	},
	{
		kind: Protobuf, imported: Import{"shop/item.proto", `syntax="proto3";package shop;message Item{string sku=1;}`},
		text: `syntax="proto3";package shop;import "shop/item.proto";import "google/protobuf/timestamp.proto";import "confluent/meta.proto";
			message First{} message Outer{message Order{int32 order_id=1 [(confluent.field_meta)={tags:"PII"}];repeated Item items=2;google.protobuf.Timestamp at=3;}}`,
		message: "Outer.Order", value: `{"order_id":0,"items":[{"sku":"a"}],"at":"2024-01-02T03:04:05Z"}`,
	},
	{
		kind: JSON, imported: Import{"item.json", `{"type":"object","properties":{"sku":{"type":"string"}}}`},
		text:  `{"$id":"https://shop.example/v1/order.json","properties":{"items":{"items":{"$ref":"item.json"}}}}`,
		value: `{"items":[{"sku":"a"}],"id":9007199254740993}`,
	},
}

func TestValuesSurviveEncoding(t *testing.T) {
	for _, e := range examples {
		s := mustParse(t, e.kind, e.text, e.imported)
		data, err := s.Encode(nil, []byte(e.value), e.message)
		if err != nil {
			t.Fatal(e.kind, err)
		}
		if got, err := s.Decode(data); string(got) != e.value {
			t.Errorf("%s: got %s (%v), want %s", e.kind, got, err, e.value)
		}
		if _, err := s.Decode(data[:len(data)-1]); err == nil {
			t.Errorf("%s: a cut record was decoded", e.kind)
		}
		if _, err := s.Encode(nil, []byte(strings.Replace(e.value, `"a"`, "7", 1)), e.message); err == nil || !strings.Contains(err.Error(), "sku") {
			t.Errorf("%s: a number for a string gave %v", e.kind, err)
		}
	}
}

// FuzzParse checks that a canonical text is its own canonical text and reads itself.
func FuzzParse(f *testing.F) {
	for i, e := range examples {
		f.Add(uint8(i), e.text, []byte(e.value))
		serialized, _ := mustParse(f, e.kind, e.text, e.imported).Serialized()
		f.Add(uint8(i), serialized, []byte{0})
	}
	f.Add(uint8(2), `{"$schema":"/2020-12/schema","oneOf":[{"enum":[1,[2]]},{"if":{"pattern":"a"},"then":false}],"unevaluatedItems":{"$ref":"#"}}`, []byte("[1]"))
	f.Fuzz(func(t *testing.T, which uint8, text string, data []byte) {
		e := examples[int(which)%len(examples)]
		s, err := Parse(e.kind, text, []Import{e.imported})
		if err != nil {
			return
		}
		again := mustParse(t, e.kind, s.Text, e.imported)
		if again.Text != s.Text {
			t.Fatalf("%s\nbecame\n%s", s.Text, again.Text)
		}
		if problems := again.Reads(s, false); problems != nil && e.kind != Avro { // Avro's aliases can clash.
			t.Fatalf("it does not read itself: %v", problems)
		}
		if normalized, err := s.Normalized(); err == nil {
			mustParse(t, e.kind, normalized, e.imported)
		}
		s.Reads(mustParse(t, e.kind, e.text, e.imported), false)
		_, _ = s.Decode(data)
		_, _ = s.Encode(nil, data, "")
	})
}
