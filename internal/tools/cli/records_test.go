package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

// numbered returns n lines of about width bytes.
func numbered(n, width int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "%0*d\n", width-1, i)
	}
	return text.String()
}

func TestProduceAndConsume(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1})
	read := func(sh shell, topic string, n int, more ...string) outcome {
		return sh.run(fmt.Sprintf("consume --topic %s --from-beginning --max-messages %d", topic, n), more...)
	}

	t.Run("lines come back as they went in, with every codec", func(t *testing.T) {
		sh, text := sh.in(t), numbered(500, 40)+"\ngrüße\t\xff\x1b[2J\n"
		for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
			sh.piping(text).run("produce --topic " + codec + " --compression-codec " + codec).prints("")
			read(sh, codec, 502).ok("Processed a total of 502 messages").prints(text)
		}
	})
	t.Run("text from Windows is read as text, unless --raw", func(t *testing.T) {
		sh := sh.in(t)
		sh.piping("\ufeffone\r\ntwo").run("produce --topic windows").ok()
		sh.piping("\xff\xfet\x00h\x00r\x00e\x00e\x00\r\x00\n\x00").run("produce --topic windows").ok()
		sh.piping("\ufefffour\r\n").run("produce --topic windows --raw").ok()
		read(sh, "windows", 4).prints("one\ntwo\nthree\n\ufefffour\r\n")
	})
	t.Run("keys, headers, partitions and offsets", func(t *testing.T) {
		sh := sh.in(t)
		sh.run("topics --create --topic keyed --partitions 3").ok()
		sh.piping("k1:v1\nk2:v:2\n").run("produce --topic keyed --partition 2 --key-separator : --header from=test --json").
			prints(`{"line":1,"offset":0,"partition":2,"topic":"keyed"}` + "\n" + `{"line":2,"offset":1,"partition":2,"topic":"keyed"}` + "\n")
		sh.piping("a:1,b:2\tk3\tNULL\n").run("produce --topic keyed --partition 2 --property parse.key=true --property parse.headers=true --property null.marker=NULL").ok()
		sh.run("consume --topic keyed --partition 2 --offset 1 --max-messages 2 --formatter-property print.key=true --formatter-property print.offset=true " +
			"--formatter-property print.partition=true --formatter-property print.headers=true").
			prints("Partition:2\tOffset:1\tfrom:test\tk2\tv:2\nPartition:2\tOffset:2\ta:1,b:2\tk3\tnull\n")
		sh.run("consume --topic keyed --partition 2 --offset 2 --max-messages 1 --json").
			ok(`"topic":"keyed","partition":2,"offset":2,`, `"key":"k3","value":null,"headers":[{"key":"a","value":"1"},`)
		sh.run("consume --topic keyed --partition 3").exits(exitFailed, "partitions are 0 to 2")
		sh.piping("x\n").run("produce --topic keyed --partition 3").exits(exitFailed, "partitions are 0 to 2")
		sh.run("consume --topic keyed --partition 0 --timeout-ms 100").ok("a total of 0").prints("")
	})
	t.Run("filters", func(t *testing.T) {
		sh := sh.in(t)
		const tea, jam, bun = `{"sku":"Tea","count":1}` + "\n", `{"sku":"jam","count":20}` + "\n", `{"sku":"bun","count":30}` + "\n"
		sh.piping("via:web\to-1\t" + tea + "via:till\to-2\t" + jam + "via:web\tp-3\t" + bun).
			run("produce --topic sold --property parse.key=true --property parse.headers=true").ok()
		read(sh, "sold", 2, "--key", "o-*").prints(tea + jam)
		read(sh, "sold", 1, "--contains", "JAM").ok("a total of 1").prints(jam)
		read(sh, "sold", 1, "--header", "via=web", "--field", "count > 3").prints(bun)
		read(sh, "sold", 1, "--field", "count>").exits(exitUsage, "has no value")
		sh.run("consume --topic sold --share workers --key o-1").exits(exitUsage, "share")

		// A group goes on after the last record that it printed, though it has fetched more.
		read(sh, "sold", 1, "--group", "picky", "--key", "o-2").prints(jam)
		read(sh, "sold", 1, "--group", "picky").prints(bun)
	})
	t.Run("a record that is not delivered fails the command", func(t *testing.T) {
		sh := sh.in(t)
		sh.piping("k\tv\nno key\nk\tv\n").run("produce --topic partial --reader-property parse.key=true").exits(exitFailed, "line 2", "1 record acknowledged")
		sh.run("topics --create --topic small --config max.message.bytes=200").ok()
		sh.piping("fits\n"+numbered(1, 500)).run("produce --topic small --sync").exits(exitFailed, "line 2", "MESSAGE_TOO_LARGE", "max.message.bytes")
		sh.piping("x\n").run("produce --topic ..").exits(exitFailed, "INVALID_TOPIC")
		// The client refuses this one before it buffers it.
		sh.piping(numbered(1, 5000)).run("produce --topic small --max-memory-bytes 1000").exits(exitFailed, "line 1", "0 records acknowledged")
	})
	t.Run("a consumer waits for its topic, and Ctrl-C ends it", func(t *testing.T) {
		sh := sh.in(t)
		consumer := sh.start("consume --topic later")
		consumer.await("does not exist yet")
		sh.piping("here\n").run("produce --topic later").ok()
		consumer.await("here\n")
		consumer.interrupt()
		consumer.wait().ok("a total of 1").prints("here\n")
	})
}

func TestAProducerIsToldThatItsTopicIsBeingMirrored(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1})
	sh.run("topics --create --topic copy --config tidemark.mirror=copying:0:elsewhere").ok()
	sh.piping("x\n").run("produce --topic copy").exits(exitFailed, "POLICY_VIOLATION", "--cut-over")
}
