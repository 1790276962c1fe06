package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheCommandsInTheManualParse(t *testing.T) {
	block := regexp.MustCompile("(?s)```sh\n(.*?)```")
	for _, name := range []string{"cli.md", "operations.md"} {
		page, err := os.ReadFile("../../docs/" + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, script := range block.FindAllStringSubmatch(string(page), -1) {
			checkInvocations(t, strings.ReplaceAll(script[1], ")", ""))
		}
	}
}
