package search

import (
	"bytes"
	"strings"
	"testing"
)

const order = `{"id":12345678901234567891,"big":"9007199254740993","total":10.50,"paid":true,"note":null,"a.b":{"@this":1},
	"customer":{"name":"Zo\u00eb \"Z\" M\u00dcLLER \ud83d\ude00","url":"http:\/\/x"},"tags":["red","blue"],"none":[],"when":"2026-03-01",
	"items":[{"sku":"tea","count":2},{"sku":"7","count":-3}]}`

func passes(t testing.TB, q Query, r Record) bool {
	t.Helper()
	f, err := q.Parse()
	if err != nil {
		t.Fatal(err)
	}
	return f.Match(r.Key, r.Value, r.AllHeaders)
}

func TestFields(t *testing.T) {
	for want, terms := range map[bool][]string{
		true: {
			"id", "id=12345678901234567891", "id > 12345678901234567890", "id != 12345678901234567890", "big=9007199254740993", "total == 10.5",
			"total>=1e1", "paid=true", "note=null", "note", "none", `"a.b".@this=1`, "$.customer.name ~ müller", ".customer.url=http://x", "tags=blue",
			"tags[1]=blue", "tags.0=red", "items.sku=tea", `items.sku="7"`, "items.sku=7", "items[1].count<0", "when>=2026-02-28", "paid!=false",
		},
		false: {
			"missing", "missing!=1", "id=12345678901234567890", "big=9007199254740992", `total="10.50"`, `paid="true"`, "paid>1", "a.b", "tags[0]=blue",
			"tags[2]", "items[0].count<0", "items.sku=TEA", "when<2026", "customer.name.x", "@this", "i*", "tags.#", "none=1",
		},
	} {
		for _, term := range terms {
			if passes(t, Query{Fields: []string{term}}, Record{Value: Field{Data: []byte(order)}}) != want {
				t.Errorf("%s should give %t", term, want)
			}
		}
	}
	for value, want := range map[string]bool{"\ufeff {\"a\":1}\r\n": true, `[{"a":1}]`: true, `{"a":1`: false, `see {"a":1}`: false, "": false} {
		if passes(t, Query{Fields: []string{"a=1"}}, Record{Value: Field{Data: []byte(value)}}) != want {
			t.Errorf("a=1 in %q should give %t", value, want)
		}
	}
}

func TestKeysTextAndHeaders(t *testing.T) {
	plain := Record{Key: Field{Data: []byte("order-17")}, Value: Field{Data: []byte(order)}, Headers: []Header{{"trace", []byte("a")}, {"trace", []byte("b=c")}, {"null", nil}}}
	decoded := Record{Key: Field{[]byte{0, 0, 0, 0, 1}, []byte(`"k"`)}, Value: Field{[]byte("\x00raw"), []byte(`{"sku":"tea"}`)}}
	for _, c := range []struct {
		Query
		Record
		want bool
	}{
		{Query{}, Record{}, true},
		{Query{Key: "order-17"}, plain, true},
		{Query{Key: "order-1"}, plain, false},
		{Query{Key: "*der*7"}, plain, true},
		{Query{Key: "order-17*7"}, plain, false},
		{Query{Key: "*"}, Record{}, false},
		{Query{Contains: "BLUE"}, plain, true},
		{Query{Contains: `zoë "z" müller 😀`}, plain, true},
		{Query{Contains: "http://x"}, plain, true},
		{Query{Contains: "\xfe"}, Record{Value: Field{Data: []byte("\xff")}}, false},
		{Query{Contains: "order-17"}, plain, false},
		{Query{Headers: []string{"trace=b=c", "trace = a", "null"}}, plain, true},
		{Query{Headers: []string{"null="}}, plain, false},
		{Query{Key: "order-17", Headers: []string{"other"}}, plain, false},
		{Query{Key: "k", Contains: "tea", Fields: []string{"sku=tea"}}, decoded, true},
		{Query{Contains: "raw"}, decoded, false},
	} {
		if passes(t, c.Query, c.Record) != c.want {
			t.Errorf("%+v should give %t", c.Query, c.want)
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	for term, why := range map[string]string{
		"=1": "needs a path", "a..b": "needs a path", "a[x]": "needs a path", strings.Repeat("a.", 17): "needs a path", "a>": "has no value",
		`a="b`: "quotes", `"a`: "no condition", "a!b": "no condition", strings.Repeat("a", 2000): "1024 bytes",
	} {
		if _, err := (Query{Fields: []string{term}}).Parse(); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%.40s gave %v, want %q", term, err, why)
		}
	}
}

func FuzzFilter(f *testing.F) {
	f.Add("items[1].count<0", []byte(order))
	f.Add(`"a.b".x ~ "\u00e9"`, []byte("@AZ[`az{\xc1\xda \\ud83d\\"))
	f.Fuzz(func(t *testing.T, term string, data []byte) {
		r := Record{Key: Field{data, data}, Value: Field{Data: data}, Headers: []Header{{term, data}}}
		for _, q := range []Query{{Key: term}, {Contains: term}, {Headers: []string{term}}, {Fields: []string{term}}} {
			if filter, err := q.Parse(); err == nil {
				filter.Match(r.Key, r.Value, r.AllHeaders)
			}
		}
		want := bytes.Clone(data)
		for i, c := range want {
			if 'A' <= c && c <= 'Z' {
				want[i] += 'a' - 'A'
			}
		}
		if got, _ := lowerASCII(nil, data); !bytes.Equal(got, want) {
			t.Errorf("%q in lower case is not %q", data, got)
		}
	})
}
