package config

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/configuration.md")

const (
	referencePath = "../../docs/configuration.md"
	// referenceMark ends the part of the page that is written by hand.
	referenceMark = "<!-- Generated from the table of keys, by: go test ./internal/config -run Reference -update -->\n"
)

func TestTheReferenceIsCurrent(t *testing.T) {
	page, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	head, tables, _ := strings.Cut(string(page), referenceMark)
	if *update {
		if err := os.WriteFile(referencePath, []byte(head+referenceMark+referenceTables()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if tables != referenceTables() {
		t.Error("docs/configuration.md is out of date; run: go test ./internal/config -run Reference -update")
	}
}

func referenceTables() string {
	var page strings.Builder
	row := func(cells ...string) {
		for _, cell := range cells {
			page.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		page.WriteString("|\n")
	}
	table := func(title string, header ...string) {
		fmt.Fprintf(&page, "\n## %s\n\n", title)
		row(header...)
		page.WriteString(strings.Repeat("|---", len(header)) + "|\n")
	}
	scopes := map[scope]string{dynamic: "broker, cluster", brokerOnly: "broker", clusterOnly: "cluster", perListener: "listener"}
	for _, a := range areas(&draft{Node: new(Node)}) {
		if strings.HasSuffix(a.title, "a group's keys") {
			continue // They are shown with the keys that they belong to.
		}
		table(a.title, "Key", "Type", "Default", "Also per", "Meaning")
		for _, k := range a.keys {
			row(code(k.name), strings.ToLower(k.field.kind.String()), code(k.def), scopes[k.scope], k.doc)
		}
	}
	table("A topic's keys", "Key", "Type", "Default", "Node's key for the default", "Meaning")
	for _, k := range topicKeys(new(Topic)) {
		var inherited []string
		for _, s := range k.from {
			inherited = append(inherited, s.name)
		}
		row(code(k.name), strings.ToLower(k.field.kind.String()), code(k.def), code(inherited...), k.doc)
	}
	table("A group's keys", "Key", "Type", "Default", "Node's keys for the default and the bounds", "Meaning")
	for _, k := range groupSettingKeys(new(Group)) {
		var related []string
		if k.inherits {
			related = append(related, code("group."+k.name))
		}
		for _, b := range []bound{k.low, k.high} {
			if b.name != "" {
				related = append(related, code(b.name)+" ("+b.def+")")
			}
		}
		row(code(k.name), strings.ToLower(k.field.kind.String()), code(k.def), strings.Join(related, ", "), k.doc)
	}
	table("Keys that have no effect", "Kind", "Keys; one that ends in a dot is a prefix")
	for _, g := range ignoredGroups() {
		row(g.reason, code(strings.Fields(g.names)...))
	}
	return page.String()
}

func code(words ...string) string {
	if words = slices.DeleteFunc(words, func(word string) bool { return word == "" }); len(words) == 0 {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}
