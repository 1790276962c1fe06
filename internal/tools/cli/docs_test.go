package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheCommandsInTheManualParse(t *testing.T) {
	block := regexp.MustCompile("(?s)```sh\n(.*?)```")
	docs, _ := filepath.Glob("../../../docs/*.md")
	for _, path := range append(docs, "../../../README.md") {
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, script := range block.FindAllStringSubmatch(string(page), -1) {
			checkInvocations(t, strings.NewReplacer(")", "", " 2>", " >").Replace(script[1]))
		}
	}
}
