package testkit

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/config"
)

// ManualProperties returns the blocks of properties on a page in docs/, with each
// name on the page replaced by the one after it.
func ManualProperties(t testing.TB, page string, names ...string) (blocks []map[string]string) {
	path, err := Path("docs", page)
	Check(t, err)
	text, err := os.ReadFile(path)
	Check(t, err)
	for _, block := range regexp.MustCompile("(?s)```properties\r?\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		file := filepath.Join(t.TempDir(), "block.properties")
		Check(t, os.WriteFile(file, []byte(strings.NewReplacer(names...).Replace(block[1])), 0o600))
		settings, err := config.ReadProperties(file)
		Check(t, err)
		blocks = append(blocks, settings)
	}
	return blocks
}
