//go:build unix

package cli

import (
	"os"
	"syscall"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestSIGHUPReloadsTheFile(t *testing.T) {
	t.Parallel()
	address := closedPort(t)
	sh, base := shellAt(t, address), "listeners=PLAINTEXT://"+address+"\nlog.dirs="+t.TempDir()+"\n"
	file := sh.file("server.properties", base+"message.max.bytes=10\n")
	server := spawn(t, nil, "server", file)
	reload := func(lines string, wanted ...string) {
		testkit.Check(t, os.WriteFile(file, []byte(base+lines), 0o600))
		testkit.Check(t, server.os.Signal(syscall.SIGHUP))
		server.await(wanted...)
	}
	server.await("Tidemark is ready")
	sh.piping("one\n").run("produce --topic orders").exits(exitFailed, "MESSAGE_TOO_LARGE")

	reload("message.max.bytes=many\n", "stay as they were", "server.properties:3")
	reload("broker.rack=a\nlog.retention.hours=1\n", "changed=[message.max.bytes]", `"[broker.rack log.retention.hours]"`)
	sh.piping("one\n").run("produce --topic orders").ok()
	sh.run("configs --describe --all --topic orders").ok("retention.ms=604800000")
	server.interrupt()
	server.wait().ok()
}

func TestANodeOutlivesTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	testkit.Check(t, err)
	reader, writer, err := os.Pipe()
	testkit.Check(t, err)
	defer writer.Close()
	testkit.Check(t, reader.Close())

	address := closedPort(t)
	cmd := testkit.Command(t.Context(), self, "server")
	cmd.Env, cmd.Stderr = []string{asMain + "=1", "KAFKA_LISTENERS=PLAINTEXT://" + address, "KAFKA_LOG_DIRS=" + t.TempDir()}, writer
	testkit.Check(t, cmd.Start())
	shellAt(t, address).until("status", "is healthy")
	testkit.Check(t, cmd.Process.Signal(syscall.SIGTERM))
	testkit.Check(t, cmd.Wait())
}
