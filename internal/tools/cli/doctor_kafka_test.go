//go:build interop

package cli

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestTheDoctorExaminesKafka(t *testing.T) {
	t.Parallel()
	kafka, err := testkit.Kafka(t.Context())
	testkit.Check(t, err)
	sh := shellAt(t, testkit.Start(t, testkit.Options{Program: kafka, Nodes: 1}).Addrs()...)
	sh.run("topics --create --topic lax --config unclean.leader.election.enable=true").ok()
	sh.run("configs --alter --broker 1 --add-config leader.replication.throttled.rate=1000000").ok()
	sh.until("doctor", "[unclean-election]", "[single-copy]", "There is a single controller", "[forgotten-throttle]", "- broker 1",
		"without broker 1, lax-0 would be offline; the controllers would have no majority", "Not checked: clients that write with acks").
		exits(exitNo).omits("Not checked: the", "[node-down]")
}
