package manual

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func exists(name string) bool {
	_, err := os.Stat(path.Join(root, name))
	return err == nil
}

func (p page) anchors() (all []string) {
	for _, heading := range captures(`(?m)^#+ (.*)`, p.text) {
		all = append(all, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return all
}

func TestWhatTheManualPointsToExists(t *testing.T) {
	readme := open(t, "README.md")
	for _, p := range pages(t) {
		if p != readme && !strings.Contains(readme.text, "("+p.path+")") {
			t.Errorf("the README does not list %s", p.path)
		}
		prose := regexp.MustCompile("(?s)```.*?```").ReplaceAllString(p.text, "")
		for _, link := range captures(`\]\(([^):]+)\)`, prose) {
			file, anchor, _ := strings.Cut(link, "#")
			target := p.path
			if file != "" {
				target = path.Join(path.Dir(p.path), file)
			}
			if !exists(target) || anchor != "" && !slices.Contains(open(t, target).anchors(), anchor) {
				t.Errorf("%s has a dead link to %s", p.path, link)
			}
		}
		for _, file := range captures("`(\\w+/[\\w/]+\\.go|(?:internal|test)/[\\w/]+)`", p.text) {
			if !exists(file) && !exists("internal/"+file) {
				t.Errorf("%s names %s, which does not exist", p.path, file)
			}
		}
	}
}

func TestTheKeysThatTheManualNamesAreInTheReference(t *testing.T) {
	reference := open(t, "docs/configuration.md").text
	for _, p := range pages(t) {
		for _, key := range captures("`(tidemark(?:\\.[a-z]+){2,})[=`]", p.text) {
			if !strings.Contains(reference, "\n| `"+key+"` |") {
				t.Errorf("%s names the key %s, which does not exist", p.path, key)
			}
		}
	}
}
