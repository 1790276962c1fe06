package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"
)

// FuzzProperties reads any text as a node's file. A line that is read survives
// being escaped and read again.
func FuzzProperties(f *testing.F) {
	for _, name := range []string{"kraft-4.x", "zookeeper-3.x"} {
		text, err := os.ReadFile("testdata/" + name + ".properties")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
	f.Add("a\\ b : c\\\n  d\\u00e9\n! comment\nssl.key.password=x\nlistener.name.a.plain.sasl.jaas.config=x")
	f.Fuzz(func(t *testing.T, text string) {
		settings, err := parseProperties("fuzz", text)
		if err != nil {
			return
		}
		for _, s := range settings {
			again, err := parseProperties("fuzz", "key="+escapeAll(s.value))
			if err != nil || len(again) != 1 || again[0].value != s.value {
				t.Fatalf("the value %q came back as %+v, %v", s.value, again, err)
			}
			if strings.Contains(s.value, "${") {
				return // A provider would open whatever file the text names.
			}
		}
		l := loader{settings: append([]setting{newSetting("log.dir", "/data", "")}, settings...)}
		if node, _, err := l.load(nil); err == nil {
			node.DescribeBroker()
		}
	})
}

func escapeAll(text string) string {
	var escaped strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		fmt.Fprintf(&escaped, `\u%04x`, unit)
	}
	return escaped.String()
}
