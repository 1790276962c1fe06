package cli

import (
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// closedPort returns an address of this test's on which nothing listens.
func closedPort(t *testing.T) string { return testutil.Address(t) }

// silentPort returns an address that takes connections and never answers.
func silentPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func newRoot() *cobra.Command {
	return (&app{Env: Env{Stdout: io.Discard, Stderr: io.Discard}}).rootCommand()
}

var (
	// invocation finds the arguments of each tidemark in a line of shell.
	invocation = regexp.MustCompile(`(?m)(?:^|[|(] ?|&& )\s*tidemark ((?:'[^']*'|"[^"]*"|[^|<>&;#\n])*)`)
	word       = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
)

// checkInvocations parses, and does not run, the commands in some lines of shell.
func checkInvocations(t *testing.T, script string) {
	t.Helper()
	for _, match := range invocation.FindAllStringSubmatch(strings.ReplaceAll(script, "\\\n", " "), -1) {
		root := newRoot()
		root.InitDefaultCompletionCmd()
		cmd, rest, err := root.Find(word.FindAllString(match[1], -1))
		if err == nil {
			cmd.InitDefaultHelpFlag()
			err = cmd.ParseFlags(rest)
		}
		if err == nil {
			err = cmd.ValidateArgs(cmd.Flags().Args())
		}
		if err == nil {
			err = cmd.ValidateRequiredFlags()
		}
		if err != nil {
			t.Errorf("tidemark %s: %v", match[1], err)
		}
	}
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for commands := []*cobra.Command{newRoot()}; len(commands) > 0; commands = commands[1:] {
		cmd := commands[0]
		commands = append(commands, cmd.Commands()...)
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("the help of %s has no example of it", cmd.CommandPath())
		}
		checkInvocations(t, cmd.Example)
	}
}

func TestWrongCommandLinesExitWith2BeforeConnecting(t *testing.T) {
	t.Parallel()
	sh := shellAt(t, closedPort(t))
	for line, want := range map[string]string{
		"topcs":                        "topics",
		"topics":                       "give exactly one of --create",
		"topics --list --describe":     "give exactly one of",
		"topics --create":              "give --topic",
		"topics --list --partitions 3": "--partitions does not go with --list",
		"topics --list --frob":         "unknown flag: --frob",
		"topics --list extra":          "extra",
		"topics --create --topic t --partitions 0":          "at least 1",
		"topics --create --topic t --partitions many":       "many",
		"topics --delete --topic=":                          "--topic is empty",
		"topics --alter --topic t --partitions 2 --dry-run": "--dry-run and --throttle go with",
		"produce":                    "topic",
		"produce --topic t --acks 2": "acks=2: write one of",
		"produce --topic t --reader-property parse.keys=true":    "does not know parse.keys",
		"consume --topic t --offset 3":                           "--offset needs --partition",
		"groups --describe":                                      "give exactly one of --group, --all-groups",
		"leader-election --all-topic-partitions":                 "election-type",
		"leader-election --election-type best --topic t":         "preferred or unclean",
		"leader-election --election-type unclean":                "give exactly one of",
		"leader-election --election-type unclean --topic= --yes": "--topic is empty",
		"reassign-partitions --execute":                          "give --reassignment-json-file",
		"rebalance --throttle fast":                              "50MiB",
		"rebalance --throttle 50.000":                            "no separator",
		"rebalance --topic *":                                    "write '.*'",
		"topics list":                                            "the flag --list",
		"groups describe":                                        "the flag --describe",
		"produce orders":                                         "put --topic before it",
		"controllers show":                                       "add, list, recover, remove, take-back",
		"users delete":                                           "tidemark users delete NAME",
		"topics --list --bootstrap-server=":                      "--bootstrap-server is empty",
		"status --bootstrap-server ,":                            "no list of brokers",
		"status --bootstrap-server 127.0.0.1:abc":                "no list of brokers",
		"produce --topic=":                                       "--topic is empty",
		"produce --topic a/b":                                    "no topic's name",
		"produce --topic t --partition -5":                       "count from 0",
		"consume --topic t --group=":                             "--group is empty",
		"mirror --cut-over --topic=":                             "--topic is empty",
		"decommission":                                           "at least 1",
		"decommission four":                                      `"four"`,
		"can-stop 1 1":                                           "names 1 twice",
		"controllers add c4:9093":                                "ID@HOST:PORT",
		"controllers remove first":                               "not a controller's id",
		"status --watch --interval 0s":                           "above zero",
		"dev --port 65535":                                       "--port must be",
	} {
		sh.run(line).exits(exitUsage, want, "--help")
	}
	// This one ignores the shell's address, and its default port may be a developer's cluster.
	sh.run(fmt.Sprint("dev stop 4 --port ", testutil.PortRange(t))).exits(exitUsage, "give 1, 2 or 3", "--help")
}

func TestAnUnreachableClusterIsNamed(t *testing.T) {
	t.Parallel()
	closed, silent := closedPort(t), silentPort(t)
	for _, line := range []string{"topics --list", "status", "status --watch", "can-stop 1", "rebalance", "groups --list", "produce --topic t", "consume --topic t"} {
		shellAt(t, closed).run(line).exits(exitUnreachable, "cannot reach "+closed, "refused", "--bootstrap-server")
	}
	for _, j := range []*job{shellAt(t, silent).start("topics --list"), shellAt(t, silent).start("status")} {
		j.wait().exits(exitUnreachable, "cannot reach "+silent+": it did not answer")
	}
}

func TestCommandLineConveniences(t *testing.T) {
	t.Parallel()
	sh, c := startCluster(t, tidemarktest.Config{Brokers: 1})
	sh.run("topics --create --topic orders").ok()

	sh.run("--version").prints(sh.run("version").ok().stdout)

	t.Run("dead seeds are passed over", func(t *testing.T) {
		sh := shellAt(t, silentPort(t), closedPort(t), "PLAINTEXT://"+c.Addrs()[0])
		sh.run("topics --list").prints("orders\n")
		sh.until("status", "is healthy")
	})
	t.Run("the address comes from the flag, the file or the environment", func(t *testing.T) {
		sh := shellAt(t, closedPort(t))
		sh.run("topics --list --bootstrap-server " + c.Addrs()[0]).prints("orders\n")
		sh.run("topics --list --command-config", sh.file("client.properties", "bootstrap.servers="+c.Addrs()[0])).prints("orders\n")
		sh.run("topics --list --command-config no-such.properties").exits(exitFailed, "no-such.properties")
	})
	t.Run("a link acts as the tool that it is named for", func(t *testing.T) {
		sh := sh.in(t)
		sh.startAs("/opt/kafka/bin/kafka-topics.sh", "--list").wait().prints("orders\n")
		sh.startAs("kafka-configs", "--describe --topic orders").wait().prints("Dynamic configs for topic orders are:\n")
		sh.startAs("kafka-reassign-partitions.exe", "--list").wait().prints("No partition reassignments found.\n")
		for tool, command := range kafkaTools() {
			sh.startAs(tool+".sh", "--help").wait().ok("tidemark " + command)
		}
	})
	t.Run("the shell completes commands and names", func(t *testing.T) {
		sh := sh.in(t)
		sh.run("completion bash").ok("__start_tidemark")
		for line, want := range map[string]string{"re": "rebalance", "topics --describe --topic o": "orders", "decommission 1": "1", "leader-election --election-type p": "preferred"} {
			if o := sh.run("__complete " + line).ok(); !slices.Contains(strings.Fields(o.stdout), want) {
				t.Errorf("want %s\n%s", want, o)
			}
		}
	})
	t.Run("every command has JSON", func(t *testing.T) {
		sh := sh.in(t)
		for _, line := range []string{
			"version", "topics --list", "topics --describe", "topics --create --topic j", "topics --alter --topic j --partitions 2",
			"topics --alter --topic j --replication-factor 1", "configs --describe --topic j", "configs --alter --topic j --add-config retention.ms=1000",
			"topics --delete --topic j", "groups --list", "status", "can-stop 1", "rebalance", "rebalance --dry-run", "controllers",
			"leader-election --election-type preferred --all-topic-partitions", "reassign-partitions --list",
		} {
			sh.run(line + " --json").decode(new(any))
		}
	})
}

func TestTopicPatterns(t *testing.T) {
	pattern, err := topicPattern("'a{1,2}, b.*'")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"a": true, "aa": true, "aaa": false, "bee": true, "ab": false} {
		if pattern.MatchString(name) != want {
			t.Errorf("%s on %q: want %t", pattern, name, want)
		}
	}
}
