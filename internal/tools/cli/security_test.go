package cli

import (
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// startSecured returns a shell, and what makes the flag to log in as a user.
func startSecured(t *testing.T) (sh shell, as func(user string) string) {
	t.Parallel()
	ca := authtest.NewAuthority(t)
	sh, _ = startCluster(t, tidemarktest.Config{Brokers: 1, Settings: ca.Secured(t)})
	return sh, func(user string) string {
		return "--command-config=" + authtest.PropertiesFile(t, ca.Client("SCRAM-SHA-512", user))
	}
}

func TestUsers(t *testing.T) {
	sh, as := startSecured(t)
	node, ann := as("node"), as("ann")
	sh.run("topics --list").exits(exitUnreachable, "--command-config")
	refused := sh.run("topics --list", ann).exits(exitUnreachable, "SASL_AUTHENTICATION_FAILED")
	set := sh.piping("\ufeff"+authtest.Password("ann")+"\r\n").run("users set-password ann --iterations 5000", node).ok("SCRAM-SHA-256 and SCRAM-SHA-512")
	if strings.Contains(refused.stderr+set.stdout+set.stderr, authtest.Secret) {
		t.Error("a password was printed")
	}
	sh.run("topics --list", ann).ok()
	sh.run("users list", node).ok("ann SCRAM-SHA-256 5000", "ann SCRAM-SHA-512 5000")
	sh.run("users list", ann).exits(exitFailed, "CLUSTER_AUTHORIZATION_FAILED")

	sh.run("users set-password ann", node).exits(exitFailed, "the password is empty")
	sh.piping("x").run("users set-password ann --iterations 1", node).exits(exitFailed, "4096 to 16384")
	sh.run("users set-password ann --mechanism PLAIN", node).exits(exitUsage, "sasl.jaas.config")
	sh.run("users delete ann", node).exits(exitFailed, "--yes")
	sh.run("users delete ann --mechanism SCRAM-SHA-512 --yes", node).ok("Deleted 1 ")
	sh.run("topics --list", ann).exits(exitUnreachable)
	sh.run("users delete ann --yes", node).ok("Deleted 1 ", "are closed")
	sh.run("users delete ann --yes", node).exits(exitFailed, "no such credential")
	sh.run("users --json", node).prints("[]\n")
}

func TestACLs(t *testing.T) {
	sh, as := startSecured(t)
	node, ann := as("node"), as("ann")
	sh.piping(authtest.Password("ann")).run("users set-password ann", node).ok()
	sh.run("topics --create --topic orders", ann).exits(exitFailed, "TOPIC_AUTHORIZATION_FAILED")
	sh.run("acls --add --allow-principal User:ann --cluster", ann).exits(exitFailed, "CLUSTER_AUTHORIZATION_FAILED")

	sh.run("acls --add --allow-principal User:ann --producer --consumer --topic orders --group billing", node).ok("Adding ACLs")
	sh.run("topics --create --topic orders", ann).ok()
	sh.piping("one\n").run("produce --topic orders", ann).ok()
	sh.run("consume --topic orders --group billing --from-beginning --max-messages 1", ann).prints("one\n")
	sh.run("acls --list --group billing", node).prints("Current ACLs for resource `ResourcePattern(resourceType=GROUP, name=billing, patternType=LITERAL)`:\n" +
		"\t(principal=User:ann, host=*, operation=READ, permissionType=ALLOW)\n\n")

	sh.run("acls --add --deny-principal User:* --deny-host 127.0.0.1 --operation write --topic ord --resource-pattern-type prefixed", node).ok()
	sh.piping("two\n").run("produce --topic orders", ann).exits(exitFailed, "AUTHORIZATION_FAILED")
	sh.run("acls --list --topic orders", node).ok("CREATE").omits("DENY")
	sh.run("acls --list --topic orders --resource-pattern-type match", node).ok("CREATE", "DENY")
	sh.run("acls --list --principal User:* --json", node).prints(`[{"resourceType":"TOPIC","name":"ord","patternType":"PREFIXED",` +
		`"principal":"User:*","host":"127.0.0.1","operation":"WRITE","permission":"DENY"}]` + "\n")

	sh.run("acls --remove --topic orders", node).exits(exitFailed, "Matching ACLs", "--yes")
	sh.run("acls --remove --allow-principal User:ann --operation Create --topic orders --force", node).ok("CREATE").omits("READ")
	sh.run("acls --remove --topic orders --group billing --resource-pattern-type match --yes", node).ok("DENY")
	sh.run("acls --remove --topic orders --yes", node).ok("No ACL matches")
	sh.run("acls --list", node).prints("")

	for line, want := range map[string]string{
		"--add --allow-principal User:ann":                                         "name a resource",
		"--add --topic a":                                                          "--allow-principal",
		"--add --topic a --allow-principal ann":                                    "User:ann",
		"--add --topic a --allow-principal User:ann --consumer":                    "--group",
		"--add --group a --allow-principal User:ann --operation Write":             "no operation on a resource of the type GROUP",
		"--add --topic a --allow-principal User:ann --resource-pattern-type match": "literal or prefixed",
		"--add --topic a --allow-principal User:ann --deny-host 10.0.0.1":          "--deny-principal",
		"--remove --topic a --operation Read --yes":                                "--allow-principal",
		"--remove --topic= --yes":                                                  "empty",
	} {
		sh.run("acls "+line, node).exits(exitUsage, want)
	}
}

func TestEveryCommandThatConnectsTakesAClientsFile(t *testing.T) {
	for _, cmd := range new(app).rootCommand().Commands() {
		if cmd.Flag("bootstrap-server") != nil && cmd.Flag("command-config") == nil {
			t.Errorf("%s lacks --command-config", cmd.Name())
		}
	}
	sh, as := startSecured(t)
	node := as("node")
	sh.run("topics --create --topic orders", node).ok()
	for _, line := range []string{
		"status", "groups --list", "configs --describe --topic orders", "controllers",
		"reassign-partitions --list", "leader-election --election-type preferred --all-topic-partitions",
	} {
		sh.run(line, node).ok()
	}
}

func TestDoctorSaysWhatTheUserMayNotSee(t *testing.T) {
	sh, as := startSecured(t)
	node, ann := as("node"), as("ann")
	sh.piping(authtest.Password("ann")).run("users set-password ann", node).ok()
	sh.run("acls --add --allow-principal User:ann --operation Describe --cluster", node).ok()
	const topics = "Not checked: any topic that User:ann lacks the right to Describe."
	sh.until("doctor "+ann, topics, "Not checked: the brokers' settings")

	sh.run("acls --add --allow-principal User:ann --operation DescribeConfigs --operation Describe --cluster --topic *", node).ok()
	sh.until("doctor "+ann, "finding").omits("Not checked")
	sh.run("topics --create --topic payroll", node).ok()
	sh.run("acls --add --deny-principal User:ann --operation Describe --topic payroll", node).ok()
	sh.until("doctor "+ann, topics).omits("payroll")
}
