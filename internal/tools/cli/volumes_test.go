package cli

import (
	"os"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestALostVolumeIsNamedAndGivenUp(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{Brokers: 1, Controllers: 1})
	sh := through(t, c, 1)
	sh.run("topics --create --topic orders").ok()
	sh.piping(numbered(5, 10)).run("produce --topic orders").ok()
	c.Stop(1)
	testkit.Check(t, os.RemoveAll(c.Dir(1)))
	c.Restart(1)
	sh.until("status", "1 offline", "Broker 1 lacks a log directory that it had, which keeps 1 partition offline").exits(exitNo)
	sh.until("doctor", "Brokers run without a log directory that they had")
	sh.run("leader-election --election-type unclean --all-topic-partitions --yes").ok()
	sh.until("status --topic orders", "orders-0 healthy 1 leader 0 0").ok()
}
