//go:build unix

package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// asMain, in the environment, makes the test binary act as tidemark.
const asMain = "TIDEMARK_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		os.Exit(Main())
	}
	m.Run()
}

// process is a job that is a process of its own. Its interrupt is a real SIGINT.
type process struct {
	*job
	os *os.Process
}

func spawn(t *testing.T, environ []string, line string, more ...string) process {
	t.Helper()
	self, err := os.Executable()
	testkit.Check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*testTimeout)
	cmd := testkit.Command(ctx, append(append([]string{self}, strings.Fields(line)...), more...)...)
	j := &job{t: t, line: "tidemark " + line, done: make(chan struct{})}
	cmd.Env, cmd.Stdout, cmd.Stderr = append(environ, asMain+"=1"), &j.stdout, &j.stderr
	testkit.Check(t, cmd.Start())
	j.interrupt = func() { testkit.Check(t, cmd.Process.Signal(os.Interrupt)) }
	go func() {
		defer close(j.done)
		defer cancel()
		_ = cmd.Wait() // The exit code tells.
		j.code = cmd.ProcessState.ExitCode()
	}()
	t.Cleanup(func() { <-j.done })
	return process{j, cmd.Process}
}

func TestDev(t *testing.T) {
	t.Parallel()
	port, data := testutil.PortRange(t), t.TempDir()
	at := fmt.Sprint(" --port ", port)
	sh := shellAt(t, fmt.Sprint("127.0.0.1:", port))
	sh.run("dev stop 1"+at).exits(exitFailed, "no `tidemark dev` runs")

	dev := spawn(t, nil, "dev"+at+" --data", data)
	dev.await("Tidemark is running", fmt.Sprintf("127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d", port, port+1, port+2), data, "Ctrl-C")
	checkInvocations(t, dev.stdout.String())
	spawn(t, nil, "dev"+at+" --data", t.TempDir()).wait().exits(exitFailed, "a port is taken", "--port", fmt.Sprint(port))

	sh.until("status", "is healthy")
	sh.piping("one\n").run("produce --topic orders").ok()
	sh.run("topics --describe --topic orders").ok("ReplicationFactor: 3", "min.insync.replicas=2")
	sh.run("dev kill 2" + at).prints("Node 2: kill done.\n")
	dev.await("Broker 2 was fenced")
	sh.piping("two\n").run("produce --topic orders").ok()
	sh.run("dev stop 2"+at).exits(exitFailed, "not running")
	sh.run("dev start 2" + at).ok()
	sh.until("status", "is healthy")
	sh.run("dev stop 3" + at).ok()
	sh.until("status", "Broker 3 is down")
	dev.interrupt()
	dev.wait().ok("Stopping.")

	dev = spawn(t, nil, "dev"+at+" --data", data)
	dev.await("Tidemark is running")
	sh.run("consume --topic orders --from-beginning --max-messages 2").prints("one\ntwo\n")
	dev.interrupt()
	dev.wait().ok()
}

func TestServerAsAClusterOfOne(t *testing.T) {
	t.Parallel()
	address, data := closedPort(t), t.TempDir()
	testkit.Check(t, os.MkdirAll(filepath.Join(data, "lost+found", "#1234"), 0o700))
	sh := shellAt(t, address)
	file := sh.file("server.properties", "listeners=PLAINTEXT://"+address+"\nlog.dirs="+data+"\nnum.partitions=1\nnum.partitions=2\nlog.roll.hour=1\n")

	server := spawn(t, nil, "server", file)
	server.await("Tidemark is ready", "server.properties:5: unknown setting log.roll.hour", "log.roll.hours")
	sh.piping("kept\n").run("produce --topic orders").ok()
	sh.run("topics --describe --topic orders").ok("PartitionCount: 2")
	sh.run("consume --topic orders --group g --from-beginning --max-messages 1").prints("kept\n")
	spawn(t, nil, "server", file, "--override", "listeners=PLAINTEXT://"+closedPort(t)).wait().exits(exitFailed, data, "another process")
	spawn(t, nil, "server", file, "--override", "log.dirs="+t.TempDir()).wait().exits(exitFailed, address, "listeners")
	testkit.Check(t, server.os.Signal(syscall.SIGTERM))
	server.wait().ok("Tidemark has stopped")

	spawn(t, nil, "server", file, "--override", "node.id=7").wait().exits(exitFailed, data, "node")

	// As in Kafka's container image, the environment is enough.
	server = spawn(t, []string{"KAFKA_LISTENERS=PLAINTEXT://" + address, "KAFKA_LOG_DIRS=" + data, "KAFKA_HEAP_OPTS=-Xmx1G"}, "server --json")
	server.await(`"msg":"Tidemark is ready"`)
	sh.run("consume --topic orders --from-beginning --max-messages 1").prints("kept\n")
	sh.run("groups --list").prints("g\n")
	server.interrupt()
	server.wait().ok()
}

func TestServerRefusesAWrongSetting(t *testing.T) {
	t.Parallel()
	sh, data := shellAt(t, closedPort(t)), filepath.Join(t.TempDir(), "data")
	good := "listeners=PLAINTEXT://" + closedPort(t) + "\nlog.dirs=" + data + "\n"
	sh.run("server", sh.file("server.properties", good+"log.retention.hours=7d\n")).exits(exitFailed, "server.properties:3", "log.retention.hours=7d", "whole number")
	sh.run("server", sh.file("server.properties", good+"num.partitions=3 # for now\n")).exits(exitFailed, "server.properties:3", "move it to a line of its own")
	sh.run("server", sh.file("server.properties", good), "--override", "num.partitions=0").exits(exitFailed, "--override", "at least 1")
	sh.run("server no-such.properties --override listeners=PLAINTEXT://"+closedPort(t)+" --override", "log.dirs="+data).exits(exitFailed, "no-such.properties")
	if _, err := os.Stat(data); err == nil {
		t.Error("a node that was refused made its directory")
	}
}

func TestTheFilesOfInitMakeASafeCluster(t *testing.T) {
	t.Parallel()
	port, out := testutil.PortRange(t), t.TempDir()
	hosts := fmt.Sprintf("127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d", port, port+2, port+4)
	sh := shellAt(t, hosts)
	sh.run("init --insecure --racks a,b,c --hosts "+hosts+" --out", out, "--data", filepath.Join(t.TempDir(), "données #1")).ok("server-3.properties")
	sh.run("init --hosts k1.example.com --out", out).exits(exitFailed, "server-1.properties exists")
	sh.run("init --hosts k1.example.com,k2.example.com --racks a --out", out).exits(exitUsage, "1 racks for 2 hosts")

	// A node that has no cluster yet says whom it waits for.
	servers := []process{spawn(t, nil, "server", filepath.Join(out, "server-1.properties"))}
	sh.until("status", "quorum is lost", "Missing: 2,3.").exits(exitNo)
	for _, file := range []string{"server-2.properties", "server-3.properties"} {
		servers = append(servers, spawn(t, nil, "server", filepath.Join(out, file)))
	}
	sh.until("status", "is healthy", " a up ", " b up ", " c up ")
	sh.until("topics --create --topic orders --if-not-exists --json", `"topic":"orders"`)
	sh.until("topics --describe --topic orders", "ReplicationFactor: 3", "min.insync.replicas=2")
	for _, server := range servers {
		if log := server.stderr.String(); strings.Contains(log, "properties:") {
			t.Errorf("a node has remarks on its file:\n%s", log)
		}
	}
}
