package cli

import (
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestTheDoctorNamesBrokersThatDifferAndAStoredMinISROf1(t *testing.T) {
	sh, _ := startCluster(t, tidemarktest.Config{
		Settings:     map[string]string{"min.insync.replicas": "1"},
		NodeSettings: map[int32]map[string]string{2: {"log.retention.hours": "-1"}},
	})
	sh.run("topics --create --topic orders --partitions 3").ok()
	const raise = "configs --alter --entity-type brokers --entity-default --delete-config min.insync.replicas"
	sh.until("doctor", "[brokers-differ]", "log.retention.ms is -1 on broker 2, but 604800000 (the default) on brokers 1, 3", "[default-min-isr-1]", raise, "[min-isr-1]")
	sh.until("topics --describe --topic orders", "min.insync.replicas=1", "retention.ms=-1")

	sh.run(raise).ok()
	sh.run("configs --alter --entity-type brokers --entity-default --add-config log.retention.ms=5000").ok()
	sh.until("doctor", "No findings.").ok()
	sh.until("topics --describe --topic orders", "min.insync.replicas=2", "retention.ms=5000")
}
