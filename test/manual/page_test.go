package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// root is the checkout.
const root = "../.."

// page is a file of the manual.
type page struct {
	path string // from root
	text string
}

// command is one that a page shows.
type command struct {
	heading string
	line    string
	prints  string // if the page says
}

func pages(t *testing.T) (all []page) {
	for _, pattern := range []string{"README.md", "CONTRIBUTING.md", "CHANGELOG.md", "docs/*.md", "docs/*/*.md"} {
		paths, err := fs.Glob(os.DirFS(root), pattern)
		testkit.Check(t, err)
		for _, path := range paths {
			all = append(all, open(t, path))
		}
	}
	return all
}

func open(t *testing.T, path string) page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	testkit.Check(t, err)
	return page{path, strings.ReplaceAll(string(text), "\r\n", "\n")}
}

// captures returns the first group of each match.
func captures(pattern, in string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(in, -1) {
		found = append(found, match[1])
	}
	return found
}

var (
	headingOrBlock = regexp.MustCompile("(?ms)^#+ ([^\n]*)|^ *```(\\w*)\n(.*?)^ *```")
	comment        = regexp.MustCompile(`(?m)(^| )#.*`)
	commandLike    = regexp.MustCompile(`(?m)^ *(\$|tidemark|make|go) `)
)

// commands returns those of the page's blocks. "a && b" makes two.
func (p page) commands(t *testing.T) (all []command) {
	heading := ""
	for _, match := range headingOrBlock.FindAllStringSubmatch(p.text, -1) {
		switch language, block := match[2], match[3]; {
		case match[1] != "":
			heading = match[1]
		case language == "sh":
			script := strings.NewReplacer("\\\n", "", " && ", "\n").Replace(comment.ReplaceAllString(block, ""))
			for _, line := range captures(`(?m)^ *(\S.*?) *$`, script) {
				all = append(all, command{heading: heading, line: line})
			}
		case language == "console":
			for _, exchange := range strings.Split("\n"+block, "\n$ ")[1:] {
				line, prints, _ := strings.Cut(exchange, "\n")
				all = append(all, command{heading, line, prints})
			}
		case commandLike.MatchString(block):
			t.Errorf("mark this block sh or console, so that it is run:\n%s", block)
		}
	}
	return all
}

// quoted returns the commands in the page's sentences and tables.
func (p page) quoted() (lines []string) {
	for _, span := range captures("`([^`]+)`", headingOrBlock.ReplaceAllString(p.text, "")) {
		if line := strings.Join(strings.Fields(span), " "); commandLike.MatchString(line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// block returns the page's first block in a language.
func (p page) block(language string) string {
	return captures("(?s)```"+language+"\n(.*?)```", p.text)[0]
}
