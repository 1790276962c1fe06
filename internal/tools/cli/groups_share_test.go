package cli

import (
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestQueues(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{
		"offsets.topic.num.partitions": "1", "share.coordinator.state.topic.num.partitions": "1",
	}})
	sh.piping(numbered(10, 2)).run("produce --topic jobs").ok()
	const work, describe = "consume --topic jobs --share workers ", "groups --describe --group workers"
	sh.run(work+"--from-beginning").exits(exitUsage, "share.auto.offset.reset=earliest")
	sh.run("consume --topic jobs --reject").exits(exitUsage, "need --share")
	sh.run("groups --reset-offsets --group workers --type share --topic jobs --to-offset 2 --execute").ok("workers jobs 0 2")
	sh.run("groups --list --type share --state").ok("workers Share Empty")

	// A worker finishes exactly what it printed.
	sh.run(work + "--max-messages 3").prints("2\n3\n4\n")
	sh.run(work + "--max-messages 1 --release").prints("5\n")
	sh.run(work + "--max-messages 1 --reject --formatter-property print.delivery=true").prints("Delivery:2\t5\n")
	sh.run(describe).ok("Share group 'workers' has no active members", "LAG IN-FLIGHT REDELIVERIES DEAD-LETTERS\nworkers jobs 0 6 10 4 0 1 0\n")
	sh.run(describe+" --json").ok(`"type":"share"`, `"lag":4,"inFlight":0,"redeliveries":1`)

	member := sh.start(work + "--command-property client.id=till")
	member.await("6\n7\n8\n9\n")
	sh.run(describe + " --members --verbose").ok("till 1 jobs:0")
	sh.run(describe + " --state").ok("simple Stable 1")
	sh.run("groups --reset-offsets --group workers --all-topics --to-earliest --execute").exits(exitFailed, "stop its consumers")
	sh.run("groups --delete-offsets --group workers --topic jobs").exits(exitFailed, "NON_EMPTY_GROUP")
	sh.run("groups --delete --group workers").exits(exitFailed, "NON_EMPTY_GROUP")
	member.interrupt()
	member.wait().ok()

	// What was accepted before a reset is delivered again after it (KAFKA-20910).
	sh.run("groups --reset-offsets --group workers --all-topics --shift-by -2 --execute").ok("workers jobs 0 8")
	sh.run(work+"--max-messages 1 --json").ok(`"offset":8`, `"deliveryCount":1`)
	sh.run("groups --delete-offsets --group workers --topic jobs:0").exits(exitUsage, "whole topic")
	sh.run("groups --delete-offsets --group workers --topic jobs").ok("jobs 0 Successful")
	sh.run(describe).ok().omits("jobs")

	// A deleted group leaves no state for the next one of that name.
	sh.run("groups --reset-offsets --group workers --topic jobs --to-latest --execute").ok()
	sh.run("groups --delete --group workers").ok("was successful")
	sh.run("configs --alter --group workers --add-config share.auto.offset.reset=earliest").ok("for group workers")
	sh.run(work + "--max-messages 1").prints("0\n")

	sh.run("groups --reset-offsets --group billing --topic jobs --to-earliest --execute").ok()
	sh.run("groups --reset-offsets --group billing --type share --topic jobs --to-earliest").exits(exitFailed, "not a share group")
	sh.run("consume --topic jobs --share billing").exits(exitFailed, "not a share group")
}

func TestGroupSettings(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1})
	sh.run("configs --alter --group workers --add-config share.delivery.count.limit=11").exits(exitFailed, "group workers", "at most 10")
	sh.run("configs --alter --group workers --add-config errors.deadletterqueue.topic.name=dlq./x").exits(exitFailed, "must be a topic's name")
	sh.run("configs --alter --entity-type groups --entity-default --add-config a=b").exits(exitUsage, "--broker-defaults")
	sh.run("configs --alter --group workers --add-config share.delivery.count.limit=3").ok()
	sh.run("configs --describe --entity-type groups").ok("Dynamic configs for group workers are:\n share.delivery.count.limit=3").omits("isolation")
	sh.run("configs --describe --group other --all").ok("share.delivery.count.limit=5")

	saved := sh.file("configs.json", sh.run("configs --export").ok(`"workers"`).stdout)
	sh.run("configs --alter --group workers --delete-config share.delivery.count.limit").ok()
	sh.run("configs --describe --entity-type groups").prints("")
	sh.run("configs --alter --group other --add-config share.isolation.level=read_committed").ok()
	sh.run("configs --apply --prune --yes --file", saved).ok("group workers", "group other")
	sh.run("configs --describe --entity-type groups").ok("share.delivery.count.limit=3").omits("other")
}
