package manifest

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFileIsReadWholeOrRefused(t *testing.T) {
	for text, want := range map[string]string{
		"{\"topics\": [\n{\"name\": \"a\"},\n]}":              "line 3: this is not JSON",
		"{\"topics\": [{\"name\": \"a\",\n\"Name\": \"b\"}]}": `line 2: "Name" is given twice`,
		`{"topics": [{"name": "a", "partition": 3}]}`:         `unknown field "partition"`,
		`{"topics": [{"partitions": "3"}]}`:                   "cannot be a JSON string",
		`{"topics": [{"configs": {"a": ["b"]}}]}`:             `a list is "a,b"`,
		`{"topics": []} {"topics": []}`:                       "this is not JSON",
		``:                                                    "this is not JSON",
	} {
		if err := decode(text, new(Topics)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestAQuotaThatTheClusterWouldRefuseIsNotPlanned(t *testing.T) {
	for quota, want := range map[string]string{
		`{"entity": {"user": "a", "remarks": "b"}}`:                         `no "remarks"`,
		`{"entity": {"user": ""}}`:                                          "write null",
		`{"entity": {"user": "a"}, "quotas": {"producer_byte_rate": null}}`: "above 0",
		`{"entity": {"user": null}, "quotas": {"producer_byte_rate": 1}}`:   "<nil>",
	} {
		var file Configs
		if err := decode(`{"quotas": [`+quota+`]}`, &file); err != nil {
			t.Fatal(err)
		}
		if err := newPlan(false).setQuotas(nil, nil, file.Quotas); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", quota, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"topics": [{"name": "a", "configs": {"retention.ms": 9223372036854775807, "b": null}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Topics
		var once, twice strings.Builder
		if decode(text, &first) != nil || strings.Contains(strings.ToLower(text), `\u`) {
			return
		}
		if Write(&once, first) != nil || decode(once.String(), &second) != nil || Write(&twice, second) != nil || once.String() != twice.String() {
			t.Fatalf("%s came back as %s", &once, &twice)
		}
	})
}
