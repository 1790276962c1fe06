//go:build interop

package tools

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestKafkasShareTools(t *testing.T) {
	t.Parallel()
	o := start(t, testkit.Options{Nodes: 1, Properties: map[string]string{
		"offsets.topic.num.partitions": "1", "share.coordinator.state.topic.num.partitions": "1",
	}})
	o.kafka("topics --create --topic jobs --partitions 1").ok()
	o.tidemark("one\ntwo\nthree\n", "produce --topic jobs").ok()
	o.kafka("configs --alter --group workers --add-config share.auto.offset.reset=earliest").ok("Completed updating config for group workers")
	o.shows("configs --describe --entity-type groups", "share.auto.offset.reset=earliest sensitive=false")
	// This tool has a JVM of its own, because it closes its consumer on exit.
	if out := o.RunTool(t, "console-share-consumer", "--topic", "jobs", "--group", "workers", "--max-messages", "3").OK(t); out != "one\ntwo\nthree\n" {
		t.Errorf("the console share consumer printed %q", out)
	}
	o.shows("groups --list", `workers Share share`)
	o.shows("share-groups --describe --group workers --state", `workers .* Empty 0`)
	o.shows("share-groups --describe --group workers", `workers jobs 0 3 0`)
	o.kafka("share-groups --reset-offsets --group workers --topic jobs --to-earliest --execute").ok(`workers jobs 0 0`)
	o.shows("share-groups --describe --group workers", `workers jobs 0 0 3`)
	o.kafka("share-groups --delete-offsets --group workers --topic jobs").ok(`jobs Successful`)
	o.kafka("share-groups --delete --group workers").ok("was successful")
}
