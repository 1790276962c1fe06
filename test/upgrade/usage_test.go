//go:build upgrade

package upgrade

import (
	"path/filepath"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestWhoUsesAClusterThatIsPartlyUpgraded(t *testing.T) {
	t.Parallel()
	c := start(t, testkit.Options{}, true, 1, 2)
	c.createTopic("orders", 1, 3)
	const old = "broker 3: it does not report this: upgrade it"
	c.says("top --interval 10ms", 0, "orders-0", old)
	c.says("clients", 0, "CLIENT-ID", old)
	c.says("clients --metrics", 0, old)
	c.says("audit", 0, "node 3: it closed the connection: it is of an earlier release")
	c.says("doctor --bundle "+filepath.Join(t.TempDir(), "report.zip"), 0, "Wrote", "left out: node 3")
	c.says("configs --alter --broker-logger 1 --add-config root=WARN", 0)
	// The release could not read it. The words are those of whichever node is the controller.
	c.says("configs --alter --client-metrics all --add-config metrics=*", 1)
}
