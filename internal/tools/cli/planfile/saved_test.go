package planfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plan")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// resaved returns a file as editors and shells write it.
func resaved(clean string) map[string]string {
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	return map[string]string{
		"as it is": clean, "CRLF": windows, "byte order mark": "\ufeff" + clean, "UTF-16": utf16,
		"padding": strings.ReplaceAll(clean, "\n", " \n\t") + "\n\n", "no-break spaces": strings.ReplaceAll(clean, "\n", "\n\u00a0\u00a0"),
	}
}

const cleanPlan = `{"version":1,"partitions":[
{"topic":"orders","partition":0,"replicas":[1,4],"log_dirs":["any","/d2"]},
{"topic":"audit","partition":12,"replicas":[2,3]}
]}`

func TestFilesReadAlikeHoweverTheyWereSaved(t *testing.T) {
	for _, kind := range []struct {
		clean, want string
		read        func(path string) (any, error)
	}{
		{cleanPlan, "[{orders 0 [1 4] [any /d2] 2} {audit 12 [2 3] [] 3}]", func(path string) (any, error) { return ReadReassignment(path) }},
		{cleanPlan, "[{orders 0 [] [] 2} {audit 12 [] [] 3}]", func(path string) (any, error) { return ReadElection(path) }},
		{"{\"topics\":[\n{\"topic\":\"b\"},\n{\"topic\":\"a\"}],\n\"version\":1}", "[a b]", func(path string) (any, error) { return ReadTopics(path) }},
		{"orders,0,12345\naudit,1,7", "[{1  orders 0 12345} {2  audit 1 7}]", func(path string) (any, error) { return ReadOffsets(path) }},
		{"sep=;\nGroup;Topic;Partition;Offset\n;;;\n\"g;1\";orders;0;5;", "[{4 g;1 orders 0 5}]", func(path string) (any, error) { return ReadOffsets(path) }},
	} {
		for name, text := range resaved(kind.clean) {
			if got, err := kind.read(saved(t, text)); err != nil || fmt.Sprint(got) != kind.want {
				t.Errorf("%s: got %v, %v; want %s", name, got, err, kind.want)
			}
		}
	}
}

func TestAMistakeNamesItsLineAndCure(t *testing.T) {
	edit := func(old, with string) string { return strings.Replace(cleanPlan, old, with, 1) }
	for text, want := range map[string]string{
		"":                                     ":1: this is not JSON (unexpected end",
		"```json\n" + cleanPlan + "\n```":      ":1: this is not JSON (invalid character '`'",
		"Current partition replica assignment": ":1: this is not JSON (invalid character 'C'",
		`{"version":1,"topics":[]}`:            ":1: the file lists no partitions",
		edit(`"version":1`, `"version":1.0`):   `:1: write "version":1`,
		edit("\n]}", ""):                       ":3: this is not JSON (unexpected end",
		edit("[2,3]}", "[2,3]},"):              ":4: this is not JSON (invalid character ']'",
		edit("},\n", "}, // first\n"):          ":2: this is not JSON (invalid character '/'",
		edit(`"audit"`, "“audit”"):             ":3: this is not JSON (invalid character",
		edit("/d2", "/donn\xe9es"):             ":2: this is not valid text",
		edit("12", `"12"`):                     `:3: "partition" holds a string`,
		edit("12", "12.5"):                     `:3: "partition" holds a number 12.5`,
		edit("12", "null"):                     `:3: this entry needs a "topic" and a "partition"`,
		edit("[2,3]", "[2,null]"):              ":3: audit-12: list its brokers",
		edit("[2,3]", "[]"):                    ":3: audit-12: list its brokers",
		edit("[2,3]", "[2,2]"):                 `:3: audit-12: "replicas" names broker 2 twice`,
		edit("[1,4]", "[1]"):                   `:2: orders-0: "log_dirs" has 2 entries for 1 replicas`,
		edit("},\n{", ",\n"):                   `:2: this entry has "topic" twice`,
	} {
		if got, err := ReadReassignment(saved(t, text)); got != nil || !strings.Contains(fmt.Sprint(err), "plan"+want) {
			t.Errorf("%s\ngot %v, %v; want %s", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"t,0,1\nt,1,12.345":             `:2: the offset is "12.345"`,
		"t,0,1.2E+07":                   `:1: the offset is "1.2E+07"`,
		"t,0,1\nt,0,2":                  ":2: t-0 already has an offset on line 1",
		"g,t,0,1\n,t,1,1":               ":2: this row names no group",
		"topic,offset,partition\nt,1,0": ":1: the columns must be",
		"topic,partition,offset\n":      " lists no offsets",
		"g,t,0,1\ncaf\xe9,t,1,1":        ":2: this is not valid text",
		"Offsets\nt,0,1":                ":1: write each row as",
	} {
		if got, err := ReadOffsets(saved(t, text)); got != nil || !strings.Contains(fmt.Sprint(err), "plan"+want) {
			t.Errorf("%s\ngot %v, %v; want %s", text, got, err, want)
		}
	}
}
