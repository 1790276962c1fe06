package test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/broker/api"
)

var rewriteAPIs = flag.Bool("rewrite-apis", false, "bring the table of APIs in docs/compatibility.md up to date")

const compatibilityPage = "../docs/compatibility.md"

func readCompatibilityPage(t *testing.T) string {
	page, err := os.ReadFile(compatibilityPage)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestTheManualListsTheAPIsThatAreServed(t *testing.T) {
	page := readCompatibilityPage(t)
	table := regexp.MustCompile(`\| Key \| API \| Versions \|\n(\|.*\n)*`)
	switch {
	case table.FindString(page) == api.Table():
	case *rewriteAPIs:
		if err := os.WriteFile(compatibilityPage, []byte(table.ReplaceAllLiteralString(page, api.Table())), 0o644); err != nil {
			t.Fatal(err)
		}
	default:
		t.Error("the table of APIs is out of date; run: go test ./test -rewrite-apis")
	}
}

func TestEachOfKafkasAPIsIsServedToItsNewestVersionOrListedAsMissing(t *testing.T) {
	_, missing, _ := strings.Cut(readCompatibilityPage(t), "## What Kafka has and Tidemark lacks")
	missing, _, _ = strings.Cut(missing, "\n## ") // Later sections name APIs that are served.
	served := api.Table()
	kversion.V4_4_0().EachMaxKeyVersion(func(key, newest int16) {
		name := kmsg.NameForKey(key)
		row := regexp.MustCompile(fmt.Sprintf(`\| %s \| (\d+–)?%d \|`, name, newest))
		if !row.MatchString(served) && !regexp.MustCompile(`\b`+name+`\b`).MatchString(missing) {
			t.Errorf("%s v%d is neither served nor listed as missing", name, newest)
		}
	})
}
