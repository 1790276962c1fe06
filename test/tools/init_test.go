//go:build interop

package tools

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

func TestKafkasToolsTakeTheAdminFileOfInit(t *testing.T) {
	t.Parallel()
	binary, err := testkit.Binary(t.Context())
	testkit.Check(t, err)
	dir, address := t.TempDir(), fmt.Sprint("127.0.0.1:", testutil.PortRange(t))
	testkit.Run(t, testkit.Command(testkit.Context(t), binary, "init", "--hosts", address, "--out", dir, "--data", filepath.Join(dir, "data"))).OK(t)
	server := testkit.Command(t.Context(), binary, "server", filepath.Join(dir, "server-1.properties"))
	testkit.Check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The end of the test kills it.

	// The tool retries until the node is up.
	said := testkit.RunTool(t, "topics", "--bootstrap-server", address, "--command-config", filepath.Join(dir, "admin.properties"), "--create", "--topic", "orders").OK(t)
	if !strings.Contains(said, "Created topic orders") {
		t.Errorf("kafka-topics said: %s", said)
	}
}
