package cli

import (
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestTheDoctorsCommandsFixWhatItFinds(t *testing.T) {
	sh, _ := startCluster(t, tidemarktest.Config{})
	sh.run("topics --create --topic sound --partitions 3").ok()
	sh.until("doctor", "No findings.").ok()

	sh.run("topics --create --topic lax --partitions 3 --config min.insync.replicas=1 --config unclean.leader.election.enable=true").ok()
	sh.run("topics --create --topic lonely --partitions 3 --replication-factor 1 --config min.insync.replicas=1").ok()
	sh.run("topics --create --topic tight --partitions 3 --config min.insync.replicas=3").ok()
	sh.run("configs --alter --topic sound --add-config follower.replication.throttled.replicas=0:1").ok()
	sh.run("configs --alter --broker 2 --add-config leader.replication.throttled.rate=100000000").ok()
	sh.until("doctor", "[min-isr-1]", "[unclean-election]", "[single-copy]", "[min-isr-equals-factor]", "- topic sound", "- broker 2",
		"without broker 1, lonely-", "would be offline", "would take no writes").exits(exitNo)

	var report struct{ Findings []doctor.Finding }
	sh.run("doctor --json --fail-on critical").ok().decode(&report)
	for _, f := range report.Findings {
		for _, command := range f.Commands {
			if line := strings.TrimPrefix(command, "tidemark "); strings.HasPrefix(line, "topics") {
				sh.run(line, "--yes").ok()
			} else if strings.HasPrefix(line, "configs") {
				sh.run(line).ok()
			}
		}
	}
	sh.until("doctor", "No findings.").ok()
	sh.run("doctor --fail-on never").exits(exitUsage, "note, warning or critical")
}

func TestTheDoctorNamesClientsThatWriteWithWeakAcks(t *testing.T) {
	sh, _ := startCluster(t, tidemarktest.Config{})
	sh.run("topics --create --topic orders").ok()
	// Acks 0 comes last: it would not be retried if the leader had yet to learn of the topic.
	for _, c := range []struct{ id, acks string }{{"careful", "all"}, {"hasty", "1"}, {"reckless\x1b[2J", "0"}} {
		sh.piping("a\n").run("produce --topic orders --command-property acks="+c.acks+" --command-property", "client.id="+c.id).ok()
	}
	sh.until("doctor", `client "hasty" at 127.0.0.1, to orders with acks=1`, `"reckless\x1b[2J" at 127.0.0.1, to orders with acks=0`).
		exits(exitNo, "acks=all").omits("careful", "\x1b")
}

func TestTheDoctorAnswersWithoutAController(t *testing.T) {
	sh, cluster := startCluster(t, tidemarktest.Config{})
	sh.run("topics --create --topic orders --partitions 3").ok()
	sh.until("doctor", "No findings.")
	cluster.Leader("orders", 2)
	cluster.Kill(2, 3)
	sh.until("doctor", "critical: There is no active controller", "[offline]", "[under-min-isr]", "- broker 2", "- broker 3").exits(exitNo)
}
