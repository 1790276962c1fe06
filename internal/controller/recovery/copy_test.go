package recovery

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// founded returns a cluster of three brokers, in its first term.
func founded() *metadata.Image {
	records := []metadata.Record{&metadata.ClusterRecord{ID: "c"}, &metadata.FeatureRecord{Name: metadata.LevelFeature, Level: metadata.Level2, Epoch: 1}}
	for id := range int32(3) {
		records = append(records, &metadata.BrokerRecord{Broker: metadata.Broker{Registration: metadata.Registration{ID: id + 1}}})
	}
	return newTerm(after(metadata.Empty(), records...), 1)
}

func after(image *metadata.Image, records ...metadata.Record) *metadata.Image {
	next, _ := image.Apply(records)
	return next.At(metadata.Position{ControllerEpoch: image.Position.ControllerEpoch, Sequence: image.Position.Sequence + 1}, 1)
}

func newTerm(image *metadata.Image, id byte) *metadata.Image {
	next := after(image, image.NextTerm([16]byte{id}))
	next.Position.ControllerEpoch++
	return next
}

func topic(name string, id byte, partitions int32) []metadata.Record {
	records := []metadata.Record{&metadata.TopicRecord{Name: name, ID: [16]byte{id}}}
	for index := range partitions {
		records = append(records, &metadata.PartitionRecord{
			PartitionID: metadata.PartitionID{TopicID: [16]byte{id}, Index: index},
			Partition:   metadata.Partition{Replicas: []int32{3, 2, 1}, ISR: []int32{3, 2, 1}, Leader: 3, LossEpoch: -1},
		})
	}
	return records
}

func open(t *testing.T, disk *vfs.Mem, dirs ...string) *Copy {
	for _, dir := range dirs {
		if err := vfs.MkdirDurable(disk, dir); err != nil {
			t.Fatal(err)
		}
	}
	return OpenCopy(disk.Mount(), dirs, 1, "c", slog.New(slog.DiscardHandler))
}

func change(c *Copy, records ...metadata.Record) *metadata.Image {
	image := after(c.Image(), records...)
	c.Append(image, metadata.Encode(records, image.Level()))
	return image
}

func wantOnDisk(t *testing.T, disk *vfs.Mem, want *metadata.Image, dirs ...string) {
	t.Helper()
	got, err := Newest(disk, dirs)
	if err != nil || got.Version() != want.Version() || !bytes.Equal(got.EncodeSnapshot(), want.EncodeSnapshot()) {
		t.Fatalf("the copy is at %v (%v), not %v", got.Position, err, want.Position)
	}
}

func TestAChangeCostsItsOwnSizeAndTheFileStaysBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := vfs.NewMem()
		c := open(t, disk, "/a")
		defer c.Close()
		c.Replace(after(founded(), topic("large", 1, 2000)...))
		synctest.Wait()
		rewrites := 0
		disk.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpRename {
				rewrites++
			}
			return nil
		})
		value := string(make([]byte, 4<<10))
		for i := range 200 {
			change(c, &metadata.ConfigRecord{Resource: metadata.TopicResource("large"), Config: map[string]string{"k": fmt.Sprint(value, i)}})
			synctest.Wait()
		}
		if info, err := disk.Stat("/a/" + CopyFile); err != nil || info.Size() > 2*minGrowth || rewrites != 3 {
			t.Errorf("%d rewrites left %v, %v", rewrites, info, err)
		}
		disk.PowerLoss(0)
		wantOnDisk(t, disk, c.Image(), "/a")
	})
}

func TestABadDiskDelaysNeitherTheBrokerNorAnotherDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := vfs.NewMem()
		c := open(t, disk, "/a", "/b")
		defer c.Close()
		first := founded()
		c.Replace(first)
		synctest.Wait()
		mended := time.Now().Add(time.Minute)
		disk.SetHook(func(op vfs.Op) error {
			if op.Path[:2] != "/a" || !op.Kind.Mutates() || time.Now().After(mended) {
				return nil
			}
			time.Sleep(time.Second)
			return errors.New("input/output error")
		})
		change(c, topic("one", 1, 1)...)
		last := change(c, topic("two", 2, 1)...)
		synctest.Wait()
		wantOnDisk(t, disk, first, "/a")
		wantOnDisk(t, disk, last, "/a", "/b")
		time.Sleep(2 * time.Minute)
		wantOnDisk(t, disk, last, "/a")
	})
}

func TestDamageGivesAnOlderStateOrAnError(t *testing.T) {
	first := founded()
	records := topic("t", 1, 1)
	file := appendFrame([]byte(copyHeader), 7, first.Position, first.EncodeSnapshot())
	snapshotEnd := len(file)
	file = appendFrame(file, 7, after(first, records...).Position, metadata.Encode(records, metadata.Level2))
	for at := range file {
		flipped := bytes.Clone(file)
		flipped[at] ^= 1
		for _, data := range [][]byte{flipped, file[:at]} {
			got, err := parseCopy(data)
			if (err != nil) != (at < snapshotEnd) || err == nil && (got.Node != 7 || got.Image.Version() != first.Version() || got.Image.NumTopics() > 0) {
				t.Fatalf("at byte %d: %+v, %v", at, got, err)
			}
		}
	}
}

func FuzzParseCopy(f *testing.F) {
	f.Add(founded().EncodeSnapshot(), []byte{0, 0, 0, 1})
	f.Fuzz(func(_ *testing.T, records, tail []byte) {
		at := metadata.Position{ControllerEpoch: 1, Sequence: 2}
		_, _ = parseCopy(append([]byte(copyHeader), tail...))
		if got, err := parseCopy(append(appendFrame([]byte(copyHeader), 1, at, records), tail...)); err == nil {
			_, _ = NewPlan([]Source{got})
		}
	})
}
