package formats

import (
	"bytes"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// released is the highest cluster level that has been released. The directories up
// to it are never written again.
const released = metadata.Level1

func directory(level int16) string { return fmt.Sprint("testdata/format-", level) }

var regenerate = flag.Bool("regenerate", false, "write "+directory(metadata.MaxLevel)+" anew")

func TestOpensStoredData(t *testing.T) {
	if *regenerate {
		if metadata.MaxLevel <= released {
			t.Fatal(directory(released), "has been released: a new format needs a new cluster level")
		}
		synctest.Test(t, func(t *testing.T) {
			disk := write(t)
			testkit.Check(t, os.RemoveAll(directory(metadata.MaxLevel)))
			save(t, disk, dataDir, directory(metadata.MaxLevel))
		})
	}
	for level := metadata.Level1; level <= metadata.MaxLevel; level++ {
		dir := directory(level)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { checkFiles(t, load(t, dir)) })
			synctest.Test(t, func(t *testing.T) {
				disk := load(t, dir)
				checkNode(t, disk, level)
				checkFormat(t, disk, level)
			})
		})
	}
}

func TestStoredDataOutlastsARiseOfTheLevel(t *testing.T) {
	for level := metadata.Level1; level < metadata.MaxLevel; level++ {
		synctest.Test(t, func(t *testing.T) {
			disk := load(t, directory(level))
			b := start(t, disk, slog.New(slog.DiscardHandler))
			testkit.Check(b.t, (&ops.Client{Any: b.client(), Timeout: time.Minute}).RaiseLevel(b.ctx, metadata.MaxLevel, false))
			b.stop()
			checkFormat(t, disk, metadata.MaxLevel)
			checkNode(t, disk, metadata.MaxLevel)
		})
	}
}

// checkFormat looks at what tells an older release whether it may open the directory.
func checkFormat(t *testing.T, disk *vfs.Mem, level int16) {
	if identity := must(vfs.ReadFile(disk, dataDir+"/identity.json")); !bytes.Contains(identity, fmt.Appendf(nil, `"format": %d,`, level)) {
		t.Errorf("at level %d the directory says %s", level, identity)
	}
}

// This keeps write in working order, for the day of the next format.
func TestOpensWhatItWritesNow(t *testing.T) {
	var disk *vfs.Mem
	synctest.Test(t, func(t *testing.T) { disk = write(t) })
	synctest.Test(t, func(t *testing.T) { checkNode(t, disk, metadata.MaxLevel) })
}

// checkFiles looks at what a node would rebuild in silence if it could not read it.
func checkFiles(t *testing.T, disk *vfs.Mem) {
	var warnings bytes.Buffer
	store := must(storage.Open(storage.Options{FS: disk, Dirs: []string{dataDir}, NodeID: 1, Logger: slog.New(slog.NewTextHandler(&warnings, nil))}))
	defer store.Abandon()
	if store.CleanEpoch() < 0 || warnings.Len() > 0 {
		t.Errorf("the stop was not found to be clean: %s", &warnings)
	}
	for _, l := range store.Logs() {
		testkit.Check(t, l.Verify(t.Context(), 0, math.MaxInt64, nil))
		if l.HighWatermark() != l.End() {
			t.Errorf("%s has the high watermark %d, and ends at %d", l.Name().Topic, l.HighWatermark(), l.End())
		}
		folder := filepath.Join(dataDir, l.Name().Topic+"-0")
		for _, file := range must(disk.ReadDir(folder)) {
			if filepath.Ext(file.Name()) == segment.CheckpointSuffix {
				must(segment.ReadCheckpoint(disk, filepath.Join(folder, file.Name())))
			}
		}
	}
}

// read lists a topic's committed records up to an offset.
func (b *broker) read(topic string, last int64) (texts []string) {
	consumer := b.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for at := int64(-1); at < last; {
		fetches := consumer.PollFetches(b.ctx)
		testkit.Check(b.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			at, texts = r.Offset, append(texts, fmt.Sprintf("%d:%s=%s", r.Offset, r.Key, r.Value))
		}
	}
	return texts
}

func checkNode(t *testing.T, disk *vfs.Mem, level int16) {
	b := start(t, disk, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	b.expect("cluster level", b.node.Image().Level(), fmt.Sprint(level))
	topics := must(b.ListTopics(b.ctx))
	b.expect("topics", []any{topics.Names(), len(topics["empty"].Partitions)}, "[[empty events payments prices] 2]")
	var settings []string
	for _, c := range must(b.DescribeTopicConfigs(b.ctx, "prices"))[0].Configs {
		if c.Key == "cleanup.policy" || c.Key == "max.message.bytes" {
			settings = append(settings, c.MaybeValue())
		}
	}
	b.expect("settings", settings, "[compact 2000000]")
	acl := must(b.DescribeACLs(b.ctx, kadm.NewACLs().AnyResource().Allow().AllowHosts().Operations().ResourcePatternType(kadm.ACLPatternAny)))[0].Described[0]
	b.expect("ACL", []any{acl.Principal, acl.Operation, acl.Name}, "[User:alice READ events]")
	b.expect("credential", must(b.DescribeUserSCRAMs(b.ctx))["alice"].CredInfos[0].Iterations, "4096")
	b.expect("quota", must(b.DescribeClientQuotas(b.ctx, false, nil))[0].Values[0].Value, "1000")

	b.expect("events", b.read("events", 5), "[3:=e3 4:=e4 5:=e5]")
	b.expect("prices", b.read("prices", 6), "[3:c=1 4:b= 5:a=3 6:d=1]")
	b.expect("end of the first epoch", must(b.OffsetForLeaderEpoch(b.ctx, kadm.OffsetForLeaderEpochRequest{"events": {0: 0}}))["events"][0].EndOffset, "4")

	for _, group := range []string{"classic", "modern"} {
		b.expect("offset of "+group, must(b.FetchOffsets(b.ctx, group))["events"][0].At, "4")
	}
	b.expect("classic member", *must(b.DescribeGroups(b.ctx, "classic"))["classic"].Members[0].InstanceID, "classic-1")
	b.expect("modern member", *must(b.DescribeConsumerGroups(b.ctx, "modern"))["modern"].Members[0].InstanceID, "modern-1")

	b.expect("transaction", must(b.DescribeTransactions(b.ctx, "payer"))["payer"].State, "Ongoing")
	b.expect("last stable offset", must(b.ListCommittedOffsets(b.ctx, "payments"))["payments"][0].Offset, "4")
	successor := b.client(kgo.TransactionalID("payer"))
	testkit.Check(b.t, successor.BeginTransaction())
	b.send(successor, "payments", "next")
	testkit.Check(b.t, successor.EndTransaction(b.ctx, kgo.TryCommit))
	b.expect("payments", b.read("payments", 6), "[0:=committed 6:=next]")
}
