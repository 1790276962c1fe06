//go:build zookeeper

package zookeeper

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/tools/restore"
)

func TestAClusterIsRestoredFromItsBucketWithoutItsZnodes(t *testing.T) {
	url := "file://" + t.TempDir()
	opts := testkit.Options{Properties: map[string]string{
		config.RemoteURLKey: url, config.BackupKey: "true", config.UploadIntervalKey: "400", config.RemoteEncryptionKey: "a passphrase",
		"remote.log.manager.task.interval.ms": "100", "offsets.topic.num.partitions": "1", "tidemark.zookeeper.digest": "tidemark:secret",
		config.AuthorizerKey: "kafka.security.authorizer.AclAuthorizer", "super.users": "User:ANONYMOUS",
	}}
	old := start(t, opts)
	testkit.Check(t, old.zk.AddAuth("digest", []byte("tidemark:secret")))
	at := " --bootstrap-server " + old.Bootstrap()
	testkit.CreateTopic(t, old.admin, "orders", 1, 3, "remote.storage.enable=true", "local.retention.ms=1")
	testkit.CreateTopic(t, old.admin, "table", 1, 3, "cleanup.policy=compact")
	old.create("mistake", 1, 2, 3)
	testkit.Write(t, old.client, "orders", "a", "b", "c")
	testkit.Write(t, old.client, "mistake", "m")
	testkit.Check(t, old.client.ProduceSync(old.ctx, &kgo.Record{Topic: "table", Key: []byte("k"), Value: []byte("v")}).FirstErr())
	var commit kadm.Offsets
	commit.AddOffset("orders", 0, 2, -1)
	testkit.Eventually(t, func() error { return old.admin.CommitAllOffsets(old.ctx, "billing", commit) })
	old.reelect() // The backup must stay one, though the controller's term is new.
	old.prints("acls --add --allow-principal User:shop --operation read --topic orders"+at, "")
	old.prints("configs --alter --entity-type users --entity-name shop --add-config producer_byte_rate=1000"+at, "")
	old.prints("configs --alter --entity-type users --entity-name shop --add-config SCRAM-SHA-256=[password=secret]"+at, "")

	written := map[string]int64{"orders": 3, "table": 1, "mistake": 1}
	dryRun := "restore --dry-run --json --from " + url + at
	testkit.Eventually(t, func() error {
		store, err := bucket.Open(url)
		testkit.Check(t, err)
		plan, err := restore.Prepare(old.ctx, restore.Options{From: store})
		if err == nil && (len(plan.Topics) < 3 || slices.ContainsFunc(plan.Topics, func(t *restore.Topic) bool { return t.Offsets < written[t.Name] })) {
			err = errors.New("the bucket lacks records")
		}
		return err
	})
	old.prints(dryRun, `"groups":1,`)
	old.prints("topics --delete --yes --if-exists --topic mistake"+at, "")
	old.prints(dryRun, `"deleted":[{`) // This is the last change, so a backup that has it has them all.
	for _, n := range old.Nodes {
		n.Kill()
	}

	s := prepare(t, shared, opts)
	testkit.Check(t, errors.Join(s.Start(s.ctx), s.zk.AddAuth("digest", []byte("tidemark:secret"))))
	at = " --bootstrap-server " + s.Bootstrap()
	line := "restore --yes --from " + url + " --key-file " + s.file("key", "a passphrase") + at
	testkit.Check(t, s.command(true, line, "Restored 2 of 2 topics."))
	s.reelect() // The next controller reads what was restored from the znodes.
	s.prints(line+" --topic mistake", "Restored 1 of 1 topic.")

	testkit.Write(t, s.client, "orders", "d")
	s.expect("orders", "a", "b", "c", "d")
	s.expect("table", "v")
	s.expect("mistake", "m")
	s.prints("consume --topic orders --group billing --max-messages 1"+at, "c\n")
	s.prints("acls --list"+at, "User:shop")
	for _, want := range []string{"producer_byte_rate=1000", "SCRAM-SHA-256"} {
		s.prints("configs --describe --entity-type users --entity-name shop"+at, want)
	}
	s.holds("/config/topics/orders", `*"tidemark.restore":"done:*`)
}

// Without its notification, only the next controller sees an edit.
func TestAnEditedZnodeCannotDropTheRecordsInTheBucket(t *testing.T) {
	s := start(t, testkit.Options{Nodes: 1, Properties: map[string]string{config.RemoteURLKey: "file://" + t.TempDir(), config.BackupKey: "true"}})
	testkit.CreateTopic(t, s.admin, "orders", 1, 1, "remote.storage.enable=true")
	testkit.Write(t, s.client, "orders", "a") // The broker's copy of the metadata is now the latest.
	s.put("/config/topics/orders", `{"version":1,"config":{"remote.storage.enable":"false"}}`)
	s.reelect()
	s.holds("/config/topics/orders", `*"config":{"remote.storage.enable":"true"}*`)
}
