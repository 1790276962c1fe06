package schema

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"pgregory.net/rapid"
)

func TestProtobufRules(t *testing.T) {
	message := func(fields string) string {
		return `syntax="proto3"; package p; message N{} message O{} enum E{Z=0;} message M{` + fields + `}`
	}
	checkRules(t, Protobuf, message, false, []rule{
		{"added field", ``, `int32 a=1;`, ""},
		{"removed field", `int32 a=1;`, ``, ""},
		{"renamed field", `int32 a=1;`, `int32 b=1;`, ""},
		{"enum values", `enum F{A=0;B=1;} F f=1;`, `enum F{C=0;} F f=1;`, ""},
		{"added message", ``, `message I{}`, ""},
		{"removed message", `message I{}`, ``, "p.M.I: the reader lacks this message"},
		{"varints", `int32 a=1; uint64 b=2; bool c=3; E d=4;`, `int64 a=1; uint32 b=2; E c=3; int32 d=4;`, ""},
		{"other groups", `sint32 a=1; string b=2; fixed32 c=3; fixed64 d=4;`, `sint64 a=1; bytes b=2; sfixed32 c=3; sfixed64 d=4;`, ""},
		{"varint to zigzag", `int32 a=1;`, `sint32 a=1;`, "p.M.a: the type of field 1 may not change from int32 to sint32"},
		{"fixed widths", `fixed32 a=1;`, `fixed64 a=1;`, "from fixed32 to fixed64"},
		{"float to double", `float a=1;`, `double a=1;`, "from float to double"},
		{"another message", `N a=1;`, `O a=1;`, "from p.N to p.O"},
		{"number's label", `int32 a=1;`, `repeated int32 a=1;`, "p.M.a: field 1 is a number"},
		{"string's label", `string a=1; repeated N n=2;`, `repeated string a=1; N n=2;`, ""},
		{"optional", `int32 a=1; optional int32 b=2;`, `optional int32 a=1;`, ""},
		{"renamed map", `map<string,int32> a=1;`, `map<string,int64> b=1;`, ""},
		{"map's value", `map<string,int32> a=1;`, `map<string,string> a=1;`, "from int32 to string"},
		{"larger oneof", `oneof o{int32 a=1;}`, `oneof o{int32 a=1; int32 b=2;}`, ""},
		{"removed oneof", `oneof o{int32 a=1; int32 b=2;}`, ``, ""},
		{"smaller oneof", `oneof o{int32 a=1; int32 b=2;}`, `oneof o{int32 a=1;}`, "p.M.b: the reader lacks field 2; part of the oneof o"},
		{"one field into a oneof", `int32 a=1;`, `oneof o{int32 a=1; int32 b=2;}`, ""},
		{"two fields into a oneof", `int32 a=1; int32 b=2;`, `oneof o{int32 a=1; int32 b=2;}`, "p.M.b: the writer can set both a and b"},
		{"a field joins a oneof", `oneof o{int32 a=1;} int32 b=2;`, `oneof o{int32 a=1; int32 b=2;}`, "can set both"},
	})
	checkRules(t, Protobuf, func(s string) string { return s }, false, []rule{
		{"package", `package a;`, `package b;`, "the package may not change"},
		{"added required field", `message M{}`, `message M{required int32 a=1;}`, "M.a: the writer may leave field 1 out"},
		{"newly required field", `message M{optional int32 a=1;}`, `message M{required int32 a=1;}`, "may not be added"},
		{"removed required field", `message M{required int32 a=1;}`, `message M{}`, "M.a: the reader lacks field 1"},
	})
}

func TestProtobufComparesImportedMessages(t *testing.T) {
	const text = `syntax="proto3"; import "n.proto"; message M{N n=1;}`
	writer := mustParse(t, Protobuf, text, Import{"n.proto", `syntax="proto3"; message N{int32 a=1;}`})
	reader := mustParse(t, Protobuf, text, Import{"n.proto", `syntax="proto3"; message N{string a=1;}`})
	if got := fmt.Sprint(reader.Reads(writer, false)); !strings.Contains(got, "N.a: the type") {
		t.Fatal(got)
	}
}

func TestProtobufTextKeepsMessageIndexes(t *testing.T) {
	s := mustParse(t, Protobuf, `syntax="proto3"; message Z{} message M{
		message B{} int32 i=5; map<string,B> x=4; message A{} oneof o{int32 j=3; int32 k=6;} map<string,A> y=1; message C{} }`)
	serialized, _ := s.Serialized()
	normalized, _ := s.Normalized()
	for _, text := range []string{s.Text, serialized, normalized} {
		for name, want := range map[string][]byte{"Z": {0}, "M": {2, 2}, "M.B": {4, 2, 0}, "M.A": {4, 2, 4}, "M.C": {4, 2, 8}} {
			if got, err := mustParse(t, Protobuf, text).Encode(nil, []byte("{}"), name); !slices.Equal(got, want) {
				t.Errorf("%s has the indexes %v (%v), want %v, in\n%s", name, got, err, want, text)
			}
		}
	}
	if got := mustParse(t, Protobuf, serialized).Text; got != s.Text {
		t.Errorf("%s\nbecame\n%s", s.Text, got)
	}
}

// protoField is a field of a generated message. Its number is its index plus one.
type protoField struct{ label, kind string }

var protoFields = rapid.Custom(func(t *rapid.T) protoField {
	return protoField{
		rapid.SampledFrom([]string{"", "optional", "optional", "repeated", "required", "x", "x", "y"}).Draw(t, "label"),
		rapid.SampledFrom(strings.Fields(`int32 int64 uint32 uint64 bool E sint32 sint64 string bytes fixed32 sfixed32 fixed64 sfixed64 float double N O`)).Draw(t, "type"),
	}
})

// protoText prints the messages M, N and O. The labels x and y are oneofs, and "" leaves the field out.
func protoText(messages [3][4]protoField) string {
	text := `syntax="proto2"; enum E{Z=0; ONE=1;}`
	for m, fields := range messages {
		parts := map[string]string{}
		for i, f := range fields {
			if m > 0 && len(f.kind) == 1 {
				f.kind = "int32" // so that no message contains itself
			}
			line := fmt.Sprintf("%s f%d=%d;", f.kind, i+1, i+1)
			if len(f.label) > 1 {
				parts["plain"] += f.label + " " + line
			} else {
				parts[f.label] += line
			}
		}
		text += fmt.Sprintf("message %c{%s", "MNO"[m], parts["plain"])
		for _, oneof := range []string{"x", "y"} {
			if parts[oneof] != "" {
				text += "oneof " + oneof + "{" + parts[oneof] + "}"
			}
		}
		text += "}"
	}
	return text
}

// fill sets most fields, to values that every type of their group can hold.
func fill(t *rapid.T, m protoreflect.Message) {
	for i := range m.Descriptor().Fields().Len() {
		f := m.Descriptor().Fields().Get(i)
		if f.Cardinality() != protoreflect.Required && rapid.IntRange(0, 3).Draw(t, "set") == 3 {
			continue
		}
		var value protoreflect.Value
		if f.Message() != nil {
			value = protoreflect.ValueOfMessage(dynamicpb.NewMessage(f.Message()))
			fill(t, value.Message())
		} else {
			zero := f.Default()
			if f.IsList() {
				zero = m.NewField(f).List().NewElement()
			}
			for _, one := range []any{int32(1), int64(1), uint32(1), uint64(1), true, protoreflect.EnumNumber(1), "1", []byte("1"), float32(1), 1.0} {
				if fmt.Sprintf("%T", one) == fmt.Sprintf("%T", zero.Interface()) {
					value = protoreflect.ValueOf(one)
				}
			}
		}
		if f.IsList() {
			m.Mutable(f).List().Append(value)
		} else {
			m.Set(f, value)
		}
	}
}

// requireRead fails unless the reader has each written field that it knows, with the value 1.
func requireRead(t *rapid.T, written, read protoreflect.Message) {
	first := func(m protoreflect.Message, f protoreflect.FieldDescriptor) protoreflect.Value {
		if f.IsList() {
			return m.Get(f).List().Get(0)
		}
		return m.Get(f)
	}
	for wf := range written.Range {
		rf := read.Descriptor().Fields().ByNumber(wf.Number())
		switch {
		case rf == nil:
		case !read.Has(rf):
			t.Fatalf("%s was lost", wf.FullName())
		case rf.Message() != nil:
			requireRead(t, first(written, wf).Message(), first(read, rf).Message())
		case !slices.Contains([]string{"1", "true", "[49]"}, first(read, rf).String()):
			t.Fatalf("%s was read as %v", wf.FullName(), first(read, rf))
		}
	}
}

func TestCompatibleProtobufReadsTheWritersData(t *testing.T) {
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		var old [3][4]protoField
		for i := range 12 {
			old[i/4][i%4] = protoFields.Draw(t, "field")
		}
		writer := mustParse(t, Protobuf, protoText(old))
		for range 8 {
			changed := old
			for range rapid.IntRange(1, 2).Draw(t, "changes") {
				i, other := rapid.IntRange(0, 11).Draw(t, "at"), protoFields.Draw(t, "to")
				if f := &changed[i/4][i%4]; rapid.Bool().Draw(t, "label") {
					f.label = other.label
				} else {
					f.kind = other.kind
				}
			}
			reader := mustParse(t, Protobuf, protoText(changed))
			compatible := reader.Reads(writer, false) == nil
			verdicts[compatible]++
			for i := 0; compatible && i < 9; i++ {
				written := dynamicpb.NewMessage(writer.format.(*protobufSchema).file.Messages().Get(i % 3))
				read := dynamicpb.NewMessage(reader.format.(*protobufSchema).file.Messages().Get(i % 3))
				fill(t, written)
				data, err := proto.Marshal(written)
				if err == nil {
					err = proto.Unmarshal(data, read)
				}
				if err != nil {
					t.Fatalf("%v\n%s\n%s", err, writer.Text, reader.Text)
				}
				requireRead(t, written, read)
			}
		}
	})
	if 8*min(verdicts[true], verdicts[false]) < verdicts[true]+verdicts[false] {
		t.Errorf("the cases are one-sided: %v", verdicts)
	}
}
