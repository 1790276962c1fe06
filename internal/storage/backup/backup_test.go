package backup

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

const interval = time.Minute

// cluster is metadata and one shard of offsets that a test changes, and a broker that uploads them.
type cluster struct {
	t        *testing.T
	store    *bucket.Mem
	image    atomic.Pointer[metadata.Image]
	offset   atomic.Int64 // of the group "g" in the topic with id 1
	uploader *Uploader
	stop     func()
}

func found(t *testing.T, store *bucket.Mem, term byte) *cluster {
	c := &cluster{t: t, store: store}
	c.image.Store(metadata.Empty())
	c.apply(&metadata.ClusterRecord{ID: "c"}, &metadata.TermRecord{ID: [16]byte{term}}, &metadata.BrokerRecord{Broker: metadata.Broker{Registration: metadata.Registration{ID: 1}}})
	c.create(offsetsTopic, 100+term)
	return c
}

func (c *cluster) apply(records ...metadata.Record) {
	image := c.image.Load()
	next, _ := image.Apply(records)
	c.image.Store(next.At(metadata.Position{Sequence: image.Position.Sequence + 1}, 1))
}

func (c *cluster) create(name string, id byte) {
	c.apply(&metadata.TopicRecord{Name: name, ID: [16]byte{id}},
		&metadata.PartitionRecord{PartitionID: metadata.PartitionID{TopicID: [16]byte{id}}, Partition: metadata.Partition{Replicas: []int32{1}}})
}

// start runs the broker in a leader epoch, and ends its earlier run.
func (c *cluster) start(leaderEpoch int32, key string) {
	if c.stop != nil {
		c.stop()
	}
	cfg, _, err := config.FromMap(map[string]string{
		"log.dirs": "/data", config.RemoteURLKey: "s3://test", config.BackupKey: "true", config.RemoteEncryptionKey: key,
		config.UploadIntervalKey: "60000", "tidemark.remote.deleted.retention.ms": "600000",
	})
	if err != nil {
		c.t.Fatal(err)
	}
	read := func(context.Context) (commits []Commit, image *metadata.Image, _ error) {
		if image = c.image.Load(); image.TopicByID([16]byte{1}) != nil {
			commits = []Commit{{Group: "g", TopicID: ID{1}, Offset: c.offset.Load()}}
		}
		return commits, image, nil
	}
	c.uploader = NewUploader(Options{
		Store: bucket.Watch(c.store), Config: func() *config.Node { return cfg }, Image: c.image.Load,
		Shards: func() []Shard { return []Shard{{LeaderEpoch: leaderEpoch, Read: read}} }, Logger: slog.New(slog.DiscardHandler),
	})
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	running.Go(func() { c.uploader.Run(ctx) })
	c.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

// stored returns the i-th backup in the bucket.
func (c *cluster) stored(i int) (Backup, Offsets) {
	c.t.Helper()
	synctest.Wait()
	all, err := Find(c.t.Context(), c.store)
	if err != nil || len(all) <= i {
		c.t.Fatalf("found %d backups: %v", len(all), err)
	}
	offsets, err := all[i].ReadOffsets(c.t.Context(), c.store)
	if err != nil {
		c.t.Fatal(err)
	}
	return all[i], offsets
}

func (c *cluster) keys() (keys []string) {
	for o := range c.store.List(c.t.Context(), "", "") {
		keys = append(keys, o.Key)
	}
	return keys
}

func TestTheBackupCatchesUpWithinTheIntervalAfterAnyFaults(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			c, random, faults := found(t, bucket.NewMem(), 1), rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
			c.create("orders", 1)
			c.start(0, "")
			var mu sync.Mutex
			c.store.SetFaults(func(bucket.Op, string) bucket.Fault {
				mu.Lock()
				defer mu.Unlock()
				n := faults.IntN(20)
				return bucket.Fault{Stall: n == 0, Fail: n == 1, LoseReply: n >= 2 && n < 6}
			})
			user := &metadata.QuotaRecord{Entity: metadata.QuotaEntity{User: metadata.QuotaName{Set: true, Name: "u"}}}
			for step := range int32(30) {
				// Values return, so a write whose reply was lost must not pass for none.
				c.offset.Store(random.Int64N(2))
				user = &metadata.QuotaRecord{Entity: user.Entity, Limits: map[string]float64{"producer_byte_rate": float64(1 + random.IntN(2))}}
				if c.apply(user); random.IntN(8) == 0 {
					c.start(step+1, "")
				}
				time.Sleep(time.Duration(random.IntN(40)) * time.Second)
			}
			c.store.SetFaults(nil)
			time.Sleep(bucket.StallTimeout + interval)
			b, offsets := c.stored(0)
			if !reflect.DeepEqual(b.Quotas[0].Limits, user.Limits) || offsets.Commits[0].Offset != c.offset.Load() {
				t.Errorf("seed %d: the bucket has %v and %v, want %v and %d", seed, b.Quotas, offsets.Commits, user.Limits, c.offset.Load())
			}
			if h := c.uploader.Health(); time.Since(b.Time) > interval || time.Since(offsets.Time) > interval || h.Error != "" || h.Trailing > interval {
				t.Errorf("seed %d: it is as of %v and %v at %v: %+v", seed, b.Time, offsets.Time, time.Now(), h)
			}
		})
	}
}

func TestOldVersionsAreDeletedAndAnIdleClusterWritesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := found(t, bucket.NewMem(), 1)
		c.start(0, "")
		for i := range byte(5) {
			c.create(fmt.Sprint("t", i), i+1)
			c.offset.Add(1)
			time.Sleep(interval)
		}
		synctest.Wait()
		before := c.keys()
		time.Sleep(10 * interval)
		if synctest.Wait(); len(before) != 6 || !reflect.DeepEqual(before, c.keys()) {
			t.Errorf("the bucket had %q, and then %q", before, c.keys())
		}
	})
}

func TestADeletedTopicAndItsOffsetsStayForTheirTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := found(t, bucket.NewMem(), 1)
		c.create("orders", 1)
		c.offset.Store(7)
		c.start(0, "")
		c.stop()
		c.apply(&metadata.RemoveTopicRecord{ID: [16]byte{1}})
		c.start(1, "")
		time.Sleep(5 * time.Minute)
		c.start(2, "")
		if b, offsets := c.stored(0); len(b.Topics) != 1 || time.Until(b.Topics[0].Expires) != 5*time.Minute || offsets.Commits[0].Offset != 7 {
			t.Errorf("the bucket has %+v and %+v", b.Topics, offsets.Commits)
		}
		time.Sleep(5 * time.Minute)
		c.start(3, "")
		if b, offsets := c.stored(0); len(b.Topics)+len(offsets.Commits) > 0 {
			t.Errorf("the bucket still has %+v and %+v", b.Topics, offsets.Commits)
		}
	})
}

func TestANewClusterWithTheSameIDLeavesTheOldBackupAlone(t *testing.T) {
	for _, forgotten := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			old := found(t, bucket.NewMem(), 1)
			old.create("orders", 1)
			old.start(0, "")
			old.stop()
			twin := found(t, old.store, 2)
			for round := range int32(3) {
				for i := 0; forgotten && i < 200; i++ {
					twin.apply(twin.image.Load().NextTerm([16]byte{3, byte(round), byte(i)}))
				}
				twin.create(fmt.Sprint("t", round), 10+byte(round))
				twin.start(round, "")
			}
			if b, offsets := twin.stored(0); len(b.Topics) != 1 || !b.Topics[0].Deleted.IsZero() || len(offsets.Commits) != 1 {
				t.Errorf("the old backup has %+v and %+v", b.Topics, offsets.Commits)
			}
			if b, _ := twin.stored(1); len(b.Topics) != 3 {
				t.Errorf("the new backup has %+v", b.Topics)
			}
		})
	}
}

func TestCredentialsAreEncryptedOrLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := found(t, bucket.NewMem(), 1)
		user := metadata.Credential{User: "secret-name", Mechanism: 1, Iterations: 4096, Salt: []byte("s"), StoredKey: []byte("k"), ServerKey: []byte("v")}
		c.apply(&metadata.CredentialRecord{Credential: user})
		c.start(0, "")
		if b, _ := c.stored(0); b.Credentials != 1 || b.Sealed != nil || !c.uploader.Health().LacksCredentials {
			t.Errorf("without a key, the bucket has %+v", b)
		}
		c.start(1, "passphrase")
		b, _ := c.stored(0)
		if got, err := b.Sealed.Open("passphrase\n"); err != nil || !reflect.DeepEqual(got, []metadata.Credential{user}) {
			t.Errorf("got %+v, %v", got, err)
		}
		if _, err := b.Sealed.Open("another"); !errors.Is(err, ErrWrongKey) {
			t.Errorf("another key gave %v", err)
		}
		for _, key := range c.keys() {
			data, _ := bucket.Read(t.Context(), c.store, key)
			zip, _ := gzip.NewReader(bytes.NewReader(data))
			if text, _ := io.ReadAll(zip); bytes.Contains(text, []byte(user.User)) || bytes.Contains(text, []byte("passphrase")) {
				t.Errorf("%s holds %s", key, text)
			}
		}
	})
}

func TestADamagedOrNewerObjectIsNamed(t *testing.T) {
	good, _ := encode(Metadata{Header: Header{Format: Format}})
	newer, _ := encode(Header{Format: Format + 1})
	flipped := bytes.Clone(good)
	flipped[len(flipped)/2] ^= 1
	for want, objects := range map[string][][]byte{"is damaged": {nil, good[:len(good)-1], flipped}, "has format 2": {newer}} {
		for _, data := range objects {
			store := bucket.NewMem()
			_ = bucket.Write(t.Context(), store, "c/metadata/b/1.json.gz", data)
			if _, err := Find(t.Context(), store); !strings.Contains(fmt.Sprint(err), "c/metadata/b/1.json.gz "+want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

// formatOne is written out, so that a change to a stored name fails a test.
const formatOne = `{"format":1,"time":"2026-01-02T03:04:05Z","terms":["AQAAAAAAAAAAAAAAAAAAAA"],"offsetsTopic":"AgAAAAAAAAAAAAAAAAAAAA",` +
	`"topics":[{"name":"t","id":"AwAAAAAAAAAAAAAAAAAAAA","partitions":2,"replicationFactor":3,"configs":{"a":"b"},"uploaded":true,` +
	`"deleted":"2026-01-02T03:04:05Z","expires":"2026-01-09T03:04:05Z"}],"topicDefaults":{"c":"d"},"settings":[{"resourceType":32,"name":"g","configs":{"e":"f"}}],` +
	`"acls":[{"resourceType":"TOPIC","name":"t","patternType":"LITERAL","principal":"User:u","host":"*","operation":"READ","permission":"ALLOW"}],` +
	`"quotas":[{"entity":{"user":null},"quotas":{"producer_byte_rate":1}}],"credentials":1,"sealedCredentials":{"salt":"cw==","iterations":1,"data":"ZA=="}}` + "\n"

func zipped(text []byte) []byte {
	var data bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&data, gzip.BestSpeed)
	_, _ = zip.Write(text)
	_ = zip.Close()
	return data.Bytes()
}

func TestFormatOneStillReads(t *testing.T) {
	var m Metadata
	err := decode(zipped([]byte(formatOne)), &m)
	if again, _ := encode(m); err != nil || !bytes.Equal(again, zipped([]byte(formatOne))) {
		t.Errorf("got %+v, %v", m, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(formatOne))
	f.Fuzz(func(t *testing.T, text []byte) {
		var m Metadata
		if decode(zipped(text), &m) == nil && m.Format != Format {
			t.Errorf("accepted format %d", m.Format)
		}
	})
}

func TestAnIdleClusterFillsAnEmptiedBucketAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := found(t, bucket.NewMem(), 1)
		c.create("orders", 1)
		c.start(0, "")
		for _, key := range c.keys() {
			if err := c.store.Delete(t.Context(), key); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(interval)
		if b, offsets := c.stored(0); len(b.Topics) != 1 || len(offsets.Commits) != 1 {
			t.Errorf("the bucket has %v and %v", b.Topics, offsets.Commits)
		}
	})
}
