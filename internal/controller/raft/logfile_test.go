package raft

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func numbered(n uint64) *pb.Message {
	return &pb.Message{Commit: &n, Entries: []*pb.Entry{{Data: make([]byte, 300*(n%4))}}}
}

func lastNumber(disk vfs.FS) (uint64, error) {
	file := &logFile{fs: disk, path: "/log"}
	defer file.close()
	writes, err := file.load()
	var last uint64
	for _, w := range writes {
		last = max(last, w.GetCommit())
	}
	return last, err
}

func TestPowerLossAtAnyPointKeepsWhatWasSyncedAndIsNeverTakenForDamage(t *testing.T) {
	disk := vfs.NewMem()
	file := &logFile{fs: disk, path: "/log", reserve: 2048}
	must(t, file.rewrite(numbered(1)))
	synced := uint64(1)
	disk.SetHook(func(op vfs.Op) error {
		for seed := range uint64(20) {
			after := disk.Clone()
			after.PowerLoss(seed)
			if last, err := lastNumber(after); err != nil || last < synced {
				t.Fatalf("before %v, seed %d: read up to %d of %d: %v", op, seed, last, synced, err)
			}
		}
		return nil
	})
	for n := uint64(2); n < 20; n++ {
		sync := n%3 != 0
		if n%7 == 0 {
			must(t, file.rewrite(numbered(n)))
		} else {
			must(t, file.append(numbered(n), sync))
		}
		if sync {
			synced = n
		}
	}
}

func TestEveryFlippedByteOfSyncedDataIsDamage(t *testing.T) {
	disk := vfs.NewMem()
	file := &logFile{fs: disk, path: "/log", reserve: 256}
	must(t, file.rewrite(numbered(0)))
	must(t, file.append(numbered(1), false))
	must(t, file.append(numbered(4), true))
	for at := range file.durable {
		flipped := disk.Clone()
		must(t, flipped.FlipBit("/log", at*8+at%8))
		if _, err := lastNumber(flipped); !errors.Is(err, errDamaged) {
			t.Fatalf("byte %d: got %v", at, err)
		}
	}
}

func TestFailedSyncIsNeverRetried(t *testing.T) {
	disk := vfs.NewMem()
	file := &logFile{fs: disk, path: "/log"}
	must(t, file.rewrite(numbered(1)))
	disk.SetHook(func(op vfs.Op) error {
		if op.Kind == vfs.OpSync {
			disk.SetHook(nil)
			return errors.New("input/output error")
		}
		return nil
	})
	for range 2 {
		if file.append(numbered(2), true) == nil {
			t.Error("an append succeeded on a file whose sync had failed")
		}
	}
	must(t, file.rewrite(numbered(2)))
	must(t, file.append(numbered(3), true))
}

func TestNewerFormatIsNamedAndNotTakenForDamage(t *testing.T) {
	header := fileHeader(identity{Node: 1})
	binary.BigEndian.PutUint16(header[6:], formatVersion+1)
	binary.BigEndian.PutUint32(header[28:], checksum(0, header[:28]))
	if _, err := parseFileHeader(header); err == nil || errors.Is(err, errDamaged) || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
}

func FuzzParsers(f *testing.F) {
	f.Add(appendFrame(fileHeader(identity{}), fileHeaderSize, 0, nil))
	f.Add(payload(2, []byte("{}")))
	body, _ := envelope{messages: []*pb.Message{{Type: pb.MsgApp.Enum(), Term: new(uint64(1))}}}.encode()
	f.Add(body)
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= fileHeaderSize {
			if _, end, err := parseFrames(data); err == nil && end > len(data) {
				t.Errorf("frames end at %d of %d", end, len(data))
			}
		}
		_, _ = decodeEnvelope(data)
		_, _ = restore(&pb.Snapshot{Data: data})
		_, _ = emptyState().after(&pb.Entry{Data: data})
	})
}
