package mirror_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// do starts a command line, which is split at spaces, on the cluster.
func (c *cluster) do(line string) *job {
	return c.run(append(strings.Fields(line), "--bootstrap-server", c.addrs[0])...)
}

// printed returns the output of a command line that must succeed.
func (c *cluster) printed(line string) string {
	j := c.do(line)
	j.exits(0)
	return j.output.String()
}

func (c *cluster) file(text string) string {
	path := filepath.Join(c.t.TempDir(), "file")
	testkit.Check(c.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func withACLs(t *testing.T, key, value string) *cluster {
	return start(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{"authorizer.class.name": authtest.Authorizer, key: value}})
}

func TestAStandbyShowsItsLagAndIsPromotedWithoutItsSource(t *testing.T) {
	from, to, address := single(t), single(t), testutil.Address(t)
	from.create("payments", 1)
	from.write("payments", 0, "paid")
	payer := from.client(kgo.TransactionalID("payer"))
	testkit.Check(t, payer.BeginTransaction())
	testkit.Check(t, from.send(payer, "payments", 0, "undecided"))
	standby := mirror(from, to, "--follow", "--metrics-listen", address)
	awaitMetric := func(pattern string) {
		testkit.Eventually(t, func() error {
			reply, err := http.Get("http://" + address + "/metrics")
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			if text, _ := io.ReadAll(reply.Body); !regexp.MustCompile(pattern).Match(text) {
				return fmt.Errorf("no %s in\n%s", pattern, text)
			}
			return nil
		})
	}
	awaitMetric(`(?s)lag_records\{topic="payments"\} 0\n.*lag_seconds\{topic="payments"\} 0\.`)
	from.nodes.Kill(1)
	awaitMetric(`lag_seconds\{topic="payments"\} ([3-9]|\d\d+)\.`)

	to.run("mirror", "--to", to.addrs[0], "--promote").exits(1, "add --yes")
	to.run("mirror", "--to", to.addrs[0], "--promote", "--yes").exits(0, "open in payments-0 from offset 1", "Promoted payments.")
	to.write("payments", 0, "next")
	expect(t, "records", to.values("payments", 0), "[0:paid 3:next]")
	standby.kill()

	described, err := to.DescribeTopicConfigs(to.ctx, "payments")
	testkit.Check(t, err)
	for _, c := range described[0].Configs {
		if strings.HasPrefix(c.Key, "tidemark.") {
			t.Errorf("Kafka's tools are shown %s", c.Key)
		}
	}
	to.do("configs --describe --topic payments").exits(0, "tidemark.mirror=done")
}

func TestACLsAndQuotasComeAlongAndTheRestIsNamed(t *testing.T) {
	from, to := withACLs(t, "allow.everyone.if.no.acl.found", "true"), withACLs(t, "super.users", "User:ANONYMOUS")
	from.create("orders", 1)
	from.create("secret", 1)
	from.printed("acls --add --allow-principal User:boss --operation Read --topic secret")
	from.printed("acls --add --allow-principal User:shop --operation Read --group billing")
	from.printed("configs --alter --user shop --client-defaults --add-config producer_byte_rate=1024")
	from.printed("configs --alter --user shop --add-config SCRAM-SHA-256=[password=x]")
	mirror(from, single(t)).exits(1, "The target does not take the source's ACLs")
	mirror(from, to, "--cut-over").exits(1, "nothing was cut over", "hides the topic secret", "SCRAM users shop.")
	expect(t, "ACLs", to.printed("acls --export"), from.printed("acls --export"))
	expect(t, "quotas", to.printed("configs --describe --user shop --client-defaults"), from.printed("configs --describe --user shop --client-defaults"))

	to.printed("configs --alter --user shop --add-config SCRAM-SHA-256=[password=x]")
	mirror(from, to, "--topic", "orders", "--cut-over").exits(0)
}

func TestExportedFilesApplyToAnotherCluster(t *testing.T) {
	from, to := withACLs(t, "super.users", "User:ANONYMOUS"), withACLs(t, "super.users", "User:ANONYMOUS")
	from.create("orders", 3, "cleanup.policy=compact,delete", "retention.ms=5000000")
	from.create("new", 1, "retention.ms=-1")
	to.create("orders", 1, "retention.ms=6000000", "segment.ms=7000000")
	from.printed("acls --add --allow-principal User:shop --producer --topic orders")
	to.printed("acls --add --allow-principal User:old --operation Read --topic orders")
	from.printed("configs --alter --broker-defaults --add-config log.retention.ms=8000000")
	from.printed("configs --alter --broker 1 --add-config log.cleaner.backoff.ms=900")
	from.printed("configs --alter --user shop --add-config producer_byte_rate=1024")
	to.printed("configs --alter --user-defaults --add-config consumer_byte_rate=2048")
	stop := testkit.KeepWriting(t, to.client(), "orders")
	defer stop()
	for command, preview := range map[string][]string{
		"topics":  {"+ topic new", "~ topic orders: retention.ms=5000000 (was 6000000)", "partitions=3 (was 1)", "kept: topic orders: segment.ms"},
		"acls":    {`+ ALLOW "User:shop" from * to WRITE LITERAL TOPIC "orders"`, `kept: ALLOW "User:old"`},
		"configs": {"+ broker 1: log.cleaner.backoff.ms=900", `+ quota of user "shop": producer_byte_rate=1024`, "kept: quota of the default user"},
	} {
		before, wanted := to.printed(command+" --export"), from.printed(command+" --export")
		apply := command + " --apply --file " + to.file(wanted)
		to.do(apply+" --dry-run").exits(0, preview...)
		to.do(apply).exits(1, "add --yes")
		to.do(command+" --apply --prune --yes --file "+to.file("{}")).exits(1, "nothing was changed")
		expect(t, command+" after the previews", to.printed(command+" --export"), before)
		to.do(apply+" --prune --yes").exits(0, "Made ")
		expect(t, command, to.printed(command+" --export"), wanted)
		to.do(apply+" --prune").exits(0, "Nothing to change.")
	}
	to.do("topics --apply --yes --file "+to.file(`{"topics": [{"name": "third"}, {"name": "orders", "partitions": 2}]}`)).exits(1, "nothing was changed", "cannot go back")
}
