//go:build interop

package tools

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit/freeport"
	"github.com/tidemark-log/tidemark/internal/testkit/rig"
)

func TestKafkasToolsTakeTheAdminFileOfInit(t *testing.T) {
	t.Parallel()
	binary, err := rig.Binary(t.Context())
	rig.Check(t, err)
	dir, address := t.TempDir(), fmt.Sprint("127.0.0.1:", freeport.Range(t))
	rig.Run(t, rig.Command(rig.Context(t), binary, "init", "--hosts", address, "--out", dir, "--data", filepath.Join(dir, "data"))).OK(t)
	server := rig.Command(t.Context(), binary, "server", filepath.Join(dir, "server-1.properties"))
	rig.Check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The end of the test kills it.

	// The tool retries until the node is up.
	said := rig.RunTool(t, "topics", "--bootstrap-server", address, "--command-config", filepath.Join(dir, "admin.properties"), "--create", "--topic", "orders").OK(t)
	if !strings.Contains(said, "Created topic orders") {
		t.Errorf("kafka-topics said: %s", said)
	}
}
