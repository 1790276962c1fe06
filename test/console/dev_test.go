package console

import (
	"log/slog"
	"net/http"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit/freeport"
	"github.com/tidemark-log/tidemark/internal/testkit/rig"
	"github.com/tidemark-log/tidemark/internal/tools/dev"
)

// startDev starts the cluster of `tidemark dev`, and returns its console and brokers.
func startDev(t *testing.T) (site, []string) {
	t.Helper()
	t.Parallel()
	ports := dev.Ports(freeport.Range(t))
	cluster, err := dev.Start(rig.Context(t), dev.Options{Ports: ports, Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, cluster.Stop()) })
	return site{t: t, base: "http://" + ports.Console(), client: new(http.Client)}, ports.Brokers()
}
