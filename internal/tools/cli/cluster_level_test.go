package cli

import (
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

// test/upgrade runs the command on a cluster that has a level to gain.
func TestANewClusterIsAtTheHighestLevel(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{})
	sh.until("cluster-level", "The cluster is at level 2.", "3 broker 2", "3 controller 2").omits("raise")
	sh.run("cluster-level raise").prints("The cluster is at level 2 already.\n")
	sh.run("status").omits("cluster-level")
}
