package console

import (
	"log/slog"
	"net/http"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/internal/tools/dev"
)

// startDev starts the cluster of `tidemark dev`, and returns its console and brokers.
func startDev(t *testing.T) (site, []string) {
	t.Helper()
	t.Parallel()
	ports := dev.Ports(testutil.PortRange(t))
	cluster, err := dev.Start(testkit.Context(t), dev.Options{Ports: ports, Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, cluster.Stop()) })
	return site{t: t, base: "http://" + ports.Console(), client: new(http.Client)}, ports.Brokers()
}
