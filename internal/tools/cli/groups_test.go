package cli

import (
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestGroups(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{"offsets.topic.num.partitions": "2"}})
	sh.piping(numbered(10, 2)).run("produce --topic orders").ok()

	// A group goes on from exactly what it printed.
	sh.run("consume --topic orders --group billing --from-beginning --max-messages 3").prints("0\n1\n2\n")
	sh.run("consume --topic orders --group billing --max-messages 1").prints("3\n")
	sh.run("groups --list").prints("billing\n")
	sh.run("groups --list --state empty --type").ok("GROUP TYPE STATE", "billing Classic Empty")
	sh.run("groups --list --state stable").ok().omits("billing")
	sh.run("groups --describe --group billing").
		ok("has no active members", "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID\nbilling orders 0 4 10 6 - - -\n")
	sh.run("groups --describe --all-groups --json").ok(`"currentOffset":4,"logEndOffset":10,"lag":6`)

	const reset = "groups --reset-offsets --group billing --topic orders "
	for target, want := range map[string]string{
		"--to-earliest": "0", "--to-latest": "10", "--to-current": "4", "--to-offset 7": "7", "--to-offset 99": "10", "--shift-by -3": "1",
		"--by-duration PT1H": "0", "--to-datetime 2999-01-01T00:00:00.000": "10",
	} {
		sh.run(reset+target).ok("billing orders 0 "+want+"\n", "Add --execute")
	}
	sh.run(reset+"--to-datetime yesterday").exits(exitUsage, "2026-03-01T09:30:00")
	sh.run("groups --describe --group billing").ok("billing orders 0 4 10")
	saved := sh.run(reset + "--to-offset 8 --export").ok().stdout
	sh.run("groups --reset-offsets --group billing --execute --from-file", sh.file("offsets.csv", saved)).ok("billing orders 0 8")
	sh.run("groups --reset-offsets --group billing --execute --from-file", sh.file("offsets.csv", "orders,0,1\norders,5,1\n")).exits(exitFailed, "offsets.csv:2", "orders-5")

	// What Kafka's tool refuses with exit code 0 fails here.
	member := sh.start("consume --topic orders --group billing --command-property client.id=till")
	member.await("8\n9\n")
	sh.run("groups --describe --group billing --members --verbose").ok("till 1 orders:0")
	sh.run("groups --describe --group billing --state").ok("range Stable 1")
	sh.run(reset+"--to-earliest --execute").exits(exitFailed, "stop its consumers")
	sh.run("groups --delete --group billing").exits(exitFailed, "NON_EMPTY_GROUP", "Stop its consumers")
	sh.run("groups --delete-offsets --group billing --topic orders").exits(exitFailed, "GROUP_SUBSCRIBED_TO_TOPIC")
	sh.run("groups --describe --group nobody").exits(exitFailed, "'nobody' does not exist")
	sh.run("groups --delete --group nobody").exits(exitFailed, "'nobody' does not exist")
	member.interrupt()
	member.wait().ok()

	sh.run("groups --reset-offsets --group audit --topic orders:0 --to-earliest --execute").ok()
	sh.run("groups --delete-offsets --group billing --topic orders").ok("orders 0 Successful")
	sh.run("groups --delete --all-groups").exits(exitFailed, "audit", "--yes")
	sh.run("groups --delete --all-groups --yes").ok("was successful")
	sh.run("groups --list").prints("")
}
