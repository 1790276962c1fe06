package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func text(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// captures returns the first group of each match.
func captures(pattern, in string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(in, -1) {
		found = append(found, match[1])
	}
	return found
}

func anchors(page string) (all []string) {
	for _, heading := range captures(`(?m)^#+ (.*)`, page) {
		all = append(all, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return all
}

func TestWhatTheManualPointsToExists(t *testing.T) {
	docs, _ := filepath.Glob("../docs/*.md")
	readme, makefile := text(t, "../README.md"), text(t, "../Makefile")
	for _, path := range append(docs, "../README.md", "../CONTRIBUTING.md") {
		page := text(t, path)
		if name := strings.TrimPrefix(filepath.ToSlash(path), "../"); slices.Contains(docs, path) && !strings.Contains(readme, "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
		for _, link := range captures(`\]\(([^):]+)\)`, page) {
			file, anchor, _ := strings.Cut(link, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(text(t, target)), anchor) {
				t.Errorf("%s has a dead link to %s", path, link)
			}
		}
		for _, file := range captures("`(\\w+/[\\w/]+\\.go)`", page) {
			_, inRoot := os.Stat(filepath.Join("..", file))
			if _, inInternal := os.Stat(filepath.Join("../internal", file)); inRoot != nil && inInternal != nil {
				t.Errorf("%s names %s, which does not exist", path, file)
			}
		}
		for _, target := range captures("(?m)(?:^|`)make ([a-z-]+)(?:`|$|  | [A-Z]+=)", page) {
			if !strings.Contains(makefile, "\n"+target+":") {
				t.Errorf("%s shows make %s, which does not exist", path, target)
			}
		}
	}
}
