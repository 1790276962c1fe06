package schema

import (
	"fmt"
	"strings"
	"testing"
)

func TestAvroRules(t *testing.T) {
	record := func(fields string) string { return `{"type":"record","name":"R","fields":[` + fields + `]}` }
	a := func(kind string) string { return `{"name":"a","type":` + kind + `}` }
	enum := func(rest string) string { return a(`{"type":"enum","name":"E","symbols":` + rest + `}`) }
	decimal := func(scale string) string {
		return a(`{"type":"bytes","logicalType":"decimal","precision":9,"scale":` + scale + `}`)
	}
	checkRules(t, Avro, record, false, []rule{
		{"added field", ``, a(`"int"`), "a: reader field has no default"},
		{"added field with a default", ``, `{"name":"a","type":"int","default":0}`, ""},
		{"added field with a default of another type", ``, `{"name":"a","type":"string","default":null}`, "a: reader field has no default"},
		{"kept field with a default of another type", a(`"string"`), `{"name":"a","type":"string","default":null}`, ""},
		{"added nullable field", ``, a(`["null","int"]`), "a: reader field has no default"},
		{"added field that can only be null", ``, a(`["null"]`), "a: reader field has no default"},
		{"added nullable field with a default", ``, `{"name":"a","type":["null","int"],"default":null}`, ""},
		{"removed field", a(`"int"`), ``, ""},
		{"wider number", a(`"int"`), a(`"double"`), ""},
		{"narrower number", a(`"long"`), a(`"int"`), "a: incompatible types (the reader has int, the writer long)"},
		{"string to bytes", a(`"string"`), a(`"bytes"`), ""},
		{"alias", a(`"int"`), `{"name":"b","type":"int","aliases":["a"]}`, ""},
		{"larger union", a(`"int"`), a(`["null","int"]`), ""},
		{"smaller union", a(`["null","int","string"]`), a(`["null","int"]`), "a: writer union branch"},
		{"larger enum", enum(`["A"]`), enum(`["A","B"]`), ""},
		{"smaller enum", enum(`["A","B"]`), enum(`["A"]`), `a: writer enum symbol "B"`},
		{"smaller enum with a default", enum(`["A","B"]`), enum(`["A"],"default":"A"`), ""},
		{"nested field", a(`{"type":"record","name":"N","fields":[]}`), a(`{"type":"record","name":"N","fields":[` + a(`"int"`) + `]}`), "a.a: reader field"},
		{"decimal's scale", decimal("2"), decimal("3"), "a: decimal precision or scale differ"},
	})
}

func TestANullIsNoAvroNumber(t *testing.T) {
	s := mustParse(t, Avro, `{"type":"record","name":"R","fields":[{"name":"a","type":"double","default":1},
		{"name":"b","type":["null","double"],"default":null},{"name":"c","type":{"type":"array","items":"float"},"default":[]},
		{"name":"d","type":["null","R"],"default":null}]}`)
	for value, want := range map[string]string{
		`{"a":null}`: "a: a float", `{"c":[NaN,null]}`: "c[]: a float", `{"d":{"a":null}}`: "d.a: a float", `{"d":{"R":{"a":null}}}`: "a: a float",
		`{"b":null,"d":{"b":null}}`: "<nil>", `{"a":"NaN","b":2,"d":null}`: "<nil>",
	} {
		if _, err := s.Encode(nil, []byte(value), ""); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", value, err, want)
		}
	}
}

func TestAvroDoesNotExpandFewBytesWithoutBound(t *testing.T) {
	text := `{"type":"record","name":"R0","fields":[]}`
	for i := 1; i < 40; i++ {
		text = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":"R%d"}]}`, i, text, i-1)
	}
	if _, err := mustParse(t, Avro, text).Decode([]byte{0}); err == nil || !strings.Contains(err.Error(), "take no bytes") {
		t.Fatal(err)
	}
}

func TestAvroDefaultsAreNotFilledWithoutBound(t *testing.T) {
	text := `{"type":"record","name":"R0","fields":[{"name":"a","type":"int","default":1}]}`
	for i := 1; i < 60; i++ {
		text = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s,"default":{}},{"name":"b","type":"R%d","default":{}}]}`, i, text, i-1)
		if i != 3 {
			continue
		}
		if data, err := mustParse(t, Avro, text).Encode(nil, []byte("{}"), ""); len(data) != 8 {
			t.Fatalf("got %v, %v", data, err)
		}
	}
	if _, err := mustParse(t, Avro, text).Encode(nil, []byte("{}"), ""); err == nil {
		t.Fatal("a default of 2^59 values was used")
	}
}
