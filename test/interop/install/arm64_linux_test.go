//go:build dist

package install

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestTheTourOfTheREADMEWorksOnArm64(t *testing.T) {
	t.Parallel()
	unpacked := unpack(t, "linux-arm64")
	emulated := filepath.Join(t.TempDir(), "tidemark")
	testkit.Check(t, os.WriteFile(emulated, []byte("#!/bin/sh\nexec /usr/bin/qemu-aarch64 '"+unpacked+"/tidemark' \"$@\"\n"), 0o755))
	const tour = "TestTheCommandsOfEachPageWork/README.md"
	wantText(t, run(t, checkout(t), "env", "TIDEMARK_BINARY="+emulated, "go", "test", "-count=1", "-vet=off", "-v", "-run", tour, "./test/manual"), "--- PASS: "+tour)
}
