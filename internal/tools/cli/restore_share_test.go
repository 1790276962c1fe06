package cli

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/config"
)

// A group that started at the end of the restored topic would skip its backlog.
func TestARestoredQueueKeepsItsBacklog(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	settings := map[string]string{"share.coordinator.state.topic.num.partitions": "1"}
	sh, c := startWithBucket(t, source, settings)
	restore := "restore --from " + folderURL(source)
	sh.run("topics --create --topic jobs --partitions 1").ok()
	sh.piping("a\nb\nc\n").run("produce --topic jobs").ok()
	sh.run("groups --reset-offsets --group workers --type share --topic jobs --to-offset 1 --execute").ok()
	sh.until(restore+" --dry-run", "jobs 1 3 ", "offsets of 1 group")
	c.Nodes[0].Kill()

	settings[config.RestoreURLKey] = folderURL(source)
	sh, _ = startWithBucket(t, t.TempDir(), settings)
	sh.run(restore + " --yes").ok("Restored 1 of 1 topic.")
	sh.run("consume --topic jobs --share workers --max-messages 2").prints("b\nc\n")
}
