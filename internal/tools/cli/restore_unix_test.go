//go:build unix

package cli

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestRestoreGoesOnAfterCtrlC(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	sh, c := startWithBucket(t, source, nil)
	sh.run("topics --create --topic orders --partitions 1").ok()
	sh.run("topics --create --topic table --partitions 1 --config cleanup.policy=compact").ok()
	sh.piping("a\nb\nc\n").run("produce --topic orders").ok()
	sh.piping("k=1\nl=2\n").run("produce --topic table --key-separator =").ok()
	commitAt(t, c, "billing", "table", 1)
	sh.until("restore --dry-run --from "+folderURL(source), "orders 1 3 ", "table 1 2 ", "offsets of 1 group")
	c.Nodes[0].Kill()
	before := contents(t, source)

	// The restore cannot finish while the compacted topic's objects are away, so the signal finds it halfway.
	rename := func(from, to string) {
		objects, err := filepath.Glob(filepath.Join(source, "*", "topics", "*", "0", "objects", "*"+from))
		testkit.Check(t, err)
		for _, path := range objects {
			testkit.Check(t, os.Rename(path, strings.TrimSuffix(path, from)+to))
		}
	}
	rename(".segment", ".away")
	sh, c = startWithBucket(t, t.TempDir(), map[string]string{config.RestoreURLKey: folderURL(source)})
	restore := "restore --yes --from " + folderURL(source)
	first := spawn(t, nil, restore, "--bootstrap-server", c.Bootstrap())
	first.await("partitions are ready")
	sh.until("configs --describe --entity-type topics --entity-name orders", config.RestoreKey+"="+config.RestoreDone)
	first.interrupt()
	first.wait().exits(exitInterrupted, "Run the same command again")

	rename(".away", ".segment")
	sh.piping("d\n").run("produce --topic orders").ok()
	spawn(t, nil, restore, "--bootstrap-server", c.Bootstrap()).wait().ok("unfinished", "Restored 2 of 2 topics.")
	sh.run("consume --topic orders --from-beginning --max-messages 4").prints("a\nb\nc\nd\n")
	sh.run("consume --topic table --from-beginning --max-messages 2").prints("1\n2\n")
	wantCommit(t, c, "billing", "table", 1)
	if !maps.Equal(before, contents(t, source)) {
		t.Error("the restore has changed its source")
	}
}
