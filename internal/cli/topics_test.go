package cli

import (
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestTopicsAreCreatedListedAndDeleted(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1})
	sh.run("topics --create --topic orders --partitions 2").prints("Created topic orders.\n")
	sh.run("topics --list").prints("orders\n")
	sh.run("topics --delete --topic orders").prints("")
	sh.run("topics --list").prints("")
}
