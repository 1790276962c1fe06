package cli

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func folderURL(dir string) string {
	return "file:///" + strings.TrimPrefix(filepath.ToSlash(dir), "/")
}

// startWithBucket starts one node that backs every topic up to a folder.
func startWithBucket(t *testing.T, dir string, more map[string]string) (shell, *testkit.Cluster) {
	properties := map[string]string{
		config.RemoteURLKey: folderURL(dir), config.BackupKey: "true", config.UploadIntervalKey: "200", "remote.log.manager.task.interval.ms": "50",
		"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "1", "tidemark.schema.registry.listen": "127.0.0.1:0",
	}
	maps.Copy(properties, more)
	c := testkit.Start(t, testkit.Options{Program: testkit.InProcess(), Nodes: 1, Properties: properties})
	return shellAt(t, c.Addrs()...), c
}

func commitAt(t *testing.T, c *testkit.Cluster, group, topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	admin := kadm.NewClient(c.Connect(t, testkit.Quick()...))
	testkit.Eventually(t, func() error { return admin.CommitAllOffsets(t.Context(), group, offsets) })
}

func wantCommit(t *testing.T, c *testkit.Cluster, group, topic string, want int64) {
	t.Helper()
	offsets, err := kadm.NewClient(c.Connect(t, testkit.Quick()...)).FetchOffsets(testkit.Context(t), group)
	if o, ok := offsets.Lookup(topic, 0); err != nil || !ok || o.At != want {
		t.Errorf("%s is at %d in %s, want %d: %v", group, o.At, topic, want, err)
	}
}

// contents returns each file's bytes by path.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	testkit.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			files[path] = string(data)
		}
		return err
	}))
	return files
}

var openAuthorizer = map[string]string{
	config.AuthorizerKey: "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
}

// fillSource gives a cluster something of each kind, and returns once the bucket has it all.
func fillSource(t *testing.T, dir string) {
	settings := map[string]string{config.RemoteEncryptionKey: "a passphrase", "log.retention.ms": "-1"}
	maps.Copy(settings, openAuthorizer)
	sh, c := startWithBucket(t, dir, settings)
	sh.run("topics --create --topic orders --partitions 1 --config max.message.bytes=5000").ok()
	sh.run("topics --create --topic scratch --partitions 2 --config " + config.BackupKey + "=false").ok()
	sh.piping("a\nb\nc\n").run("produce --topic orders").ok()
	sh.run("schemas register first", sh.file("a.avsc", `"string"`)).ok()
	sh.run("schemas register second", sh.file("b.avsc", `"long"`)).ok()
	sh.run("configs --alter --entity-type users --entity-name shop --add-config producer_byte_rate=1000").ok()
	sh.run("configs --alter --entity-type groups --entity-name billing --add-config consumer.session.timeout.ms=50000").ok()
	sh.run("acls --add --allow-principal User:shop --operation read --topic orders").ok()
	// This is the last change, so a backup that has it has them all.
	sh.run("configs --alter --entity-type users --entity-name shop --add-config SCRAM-SHA-256=[password=the-password]").ok()

	unfinished := c.Connect(t, testkit.Quick(kgo.TransactionalID("open"))...)
	testkit.Check(t, unfinished.BeginTransaction())
	testkit.Write(t, unfinished, "orders", "never committed")
	commitAt(t, c, "billing", "orders", 2)
	commitAt(t, c, "eager\xff", "orders", 4)

	sh.until("doctor", "Topics are left out of the backup", "- scratch")
	sh.until("restore --dry-run --from "+folderURL(dir), "offsets of 2 groups", "orders 1 3 ", "_schemas 1 2 ", "own backup", "1 SCRAM credential")
	c.Nodes[0].Kill()
	// With no cluster to compare with, everything is to be added.
	shown := sh.run("restore --dry-run --skip users --from", folderURL(dir)).ok("No cluster answers", "never: it was left out").stdout
	for _, part := range []string{"metadata as of", "groups as of", "\norders .*"} {
		if !regexp.MustCompile(part + ` [\d-]{10} [\d:]{8} \((\d+m)?\d+s ago\)`).MatchString(shown) {
			t.Errorf("%q is not followed by its time and age in:\n%s", part, shown)
		}
	}
}

func TestRestoreAWholeCluster(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	fillSource(t, source)
	before, restore := contents(t, source), "restore --yes --from "+folderURL(source)

	stranger, _ := startWithBucket(t, t.TempDir(), nil)
	stranger.run(restore).exits(exitFailed, "nothing was changed", "Set "+config.RestoreURLKey, "no authorizer", "--key-file")
	stranger.run("topics --list").prints("")

	settings := map[string]string{config.RestoreURLKey: folderURL(source)}
	maps.Copy(settings, openAuthorizer)
	sh, c := startWithBucket(t, t.TempDir(), settings)
	sh.run(restore+" --key-file", sh.file("key", "another")).exits(exitFailed, "not the key")
	restore += " --key-file " + sh.file("key", "\uFEFFa passphrase\r\n")
	sh.run(restore).ok("1 credential, 1 ACL, 1 quota and 1 setting", "Restored 3 of 3 topics.")

	sh.piping("d\n").run("produce --topic orders").ok()
	sh.run("consume --topic orders --from-beginning --max-messages 4 --isolation-level read_committed").prints("a\nb\nc\nd\n")
	wantCommit(t, c, "billing", "orders", 2)
	wantCommit(t, c, "eager\xff", "orders", 3)
	sh.run("configs --describe --entity-type topics --entity-name orders").ok("max.message.bytes=5000", "retention.ms=-1")
	sh.run("configs --describe --entity-type users --entity-name shop").ok("producer_byte_rate=1000", "SCRAM-SHA-256")
	sh.run("configs --describe --entity-type groups --entity-name billing").ok("consumer.session.timeout.ms=50000")
	sh.run("acls --list").ok("User:shop")
	sh.run("schemas show --id 2").ok("long")
	sh.run("schemas register --json third", sh.file("c.avsc", `"int"`)).ok(`"id":3`)
	sh.until("doctor", "Users are left out of the backup")

	commitAt(t, c, "billing", "orders", 4)
	sh.run(restore).ok("Restored 3 of 3 topics.")
	wantCommit(t, c, "billing", "orders", 4)
	if !maps.Equal(before, contents(t, source)) {
		t.Error("the restore has changed its source")
	}
}

func TestRestoreADeletedTopic(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sh, c := startWithBucket(t, dir, nil)
	restore := "restore --from " + folderURL(dir)
	sh.run("topics --create --topic orders --partitions 1").ok()
	sh.piping("a\nb\nc\n").run("produce --topic orders").ok()
	commitAt(t, c, "billing", "orders", 2)
	sh.until(restore+" --dry-run", "orders 1 3 ", "offsets of 1 group")
	sh.run(restore+" --yes --topic orders").exits(exitFailed, "no backup has orders")

	sh.run("topics --delete --topic orders --yes").ok()
	sh.run("topics --create --topic orders --partitions 1").ok()
	sh.piping("new\n").run("produce --topic orders").ok()
	sh.until(restore+" --dry-run", "orders was deleted at")
	sh.run(restore+" --yes --topic orders").exits(exitFailed, "another topic has the name orders", "--as")
	sh.run("consume --topic orders --from-beginning --max-messages 1").prints("new\n")

	// A group with members interrupts it halfway.
	member := sh.start("consume --topic orders --group billing")
	sh.until("groups --describe --group billing --state", "Stable")
	restore += " --topic orders --as orders-old"
	sh.run(restore).exits(exitFailed, "add --yes")
	sh.run(restore+" --yes").exits(exitFailed, "takes no writes yet", "it has members")
	member.interrupt()
	member.wait()
	sh.run(restore+" --yes").ok("unfinished", "Restored 1 of 1 topic.")
	sh.run("consume --topic orders-old --group billing --max-messages 1").prints("c\n")
}

func TestRestoreOfOneTopicEscapesNoDenial(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sh, _ := startWithBucket(t, dir, openAuthorizer)
	restore := "restore --from " + folderURL(dir)
	sh.run("topics --create --topic orders --partitions 1").ok()
	sh.run("acls --add --allow-principal User:shop --deny-principal User:guest --operation read --topic orders").ok()
	sh.piping("a\n").run("produce --topic orders").ok()
	sh.until(restore+" --dry-run", "orders 1 1 ")
	sh.run("topics --delete --topic orders --yes").ok()
	sh.until(restore+" --dry-run", "orders was deleted at")
	restore += " --yes --topic orders"

	stranger, _ := startWithBucket(t, t.TempDir(), map[string]string{config.RestoreURLKey: folderURL(dir)})
	stranger.run(restore).exits(exitFailed, "nothing was changed", "no authorizer")
	stranger.run(restore + " --skip acls").ok("Restored 1 of 1 topic.")

	sh.run(restore+" --as old-orders").exits(exitFailed, "nothing was changed", "User:guest", "--skip acls")
	sh.run("acls --add --deny-principal User:guest --operation read --topic old- --resource-pattern-type prefixed").ok()
	sh.run(restore+" --as old-orders").ok("ACLs for User:shop", "Restored 1 of 1 topic.")
	sh.run(restore).ok("Restored 1 of 1 topic.")
}

func TestRestoreBesideADamagedBackupFromASourceThatGrows(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	source, c := startWithBucket(t, dir, nil)
	restore := "restore --from " + folderURL(dir)
	source.run("topics --create --topic orders --partitions 1").ok()
	source.piping("a\n").run("produce --topic orders").ok()
	commitAt(t, c, "billing", "orders", 1)
	source.until(restore+" --dry-run", "orders 1 1 ", "offsets of 1 group")

	damaged := filepath.Join(dir, "other", "metadata", "id")
	testkit.Check(t, os.MkdirAll(damaged, 0o755))
	testkit.Check(t, os.WriteFile(filepath.Join(damaged, "1.json.gz"), nil, 0o644))
	sh, _ := startWithBucket(t, t.TempDir(), map[string]string{config.RestoreURLKey: folderURL(dir)})
	refusal := sh.run(restore+" --yes").exits(exitFailed, "is damaged", "name it with --backup").stderr
	restore += " --backup " + regexp.MustCompile(`(\w+), of cluster`).FindStringSubmatch(refusal)[1]

	// A group with members interrupts it halfway.
	sh.run("topics --create --topic own --partitions 1").ok()
	member := sh.start("consume --topic own --group billing")
	sh.until("groups --describe --group billing --state", "Stable")
	sh.run(restore+" --yes").exits(exitFailed, "it has members")
	member.interrupt()
	member.wait()
	source.run("topics --alter --topic orders --partitions 2").ok()
	sh.until(restore+" --dry-run", "orders 2 1 ")
	sh.run(restore+" --yes").exits(exitFailed, "has gained partitions", "Delete the unfinished topic")
	sh.run("topics --delete --topic orders --yes").ok()
	sh.run(restore + " --yes").ok("Restored 1 of 1 topic.")
}

func TestABucketThatFailsShows(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "mount")
	sh, _ := startWithBucket(t, dir, nil)
	sh.until("status", "is degraded", "trouble with its bucket", "mount or create the folder")
	sh.run("doctor").exits(exitNo, "[bucket]")
	testkit.Check(t, os.Mkdir(dir, 0o755))
	sh.until("status", "is healthy")
}

func TestRestoreRefusesBadFlags(t *testing.T) {
	sh, from := shell{t: t}, " --from "+folderURL(t.TempDir())
	for flags, want := range map[string]string{" --from /mnt": "write s3://", from + " --as x": "exactly one --topic", from + " --skip topics": "--skip takes"} {
		sh.run(fmt.Sprint("restore", flags)).exits(exitUsage, want)
	}
}
