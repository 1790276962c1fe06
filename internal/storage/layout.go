package storage

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// The names in a log directory. Any other is left alone, except those of package wal.
const (
	lockFile        = ".lock"
	identityFile    = "identity.json"
	cleanStopFile   = "clean-stop"
	lastRunFile     = "last-run"
	offsetsFileName = "offsets.journal"
	asideFolder     = "set-aside"
	trashSuffix     = ".deleted" // a log's folder, awaiting removal
	movingSuffix    = ".moving"  // an unfinished copy from another directory
)

// rewriteSuffix marks, in a log's folder, an unfinished replacement for some segments.
const rewriteSuffix = ".rewrite"

// Name identifies a partition.
type Name struct {
	Topic     string
	Partition int32
	TopicID   [16]byte
}

// folder returns the name of the partition's folder.
func (n Name) folder() string { return n.Topic + "-" + strconv.Itoa(int(n.Partition)) }

func parseFolder(folder string) (n Name, ok bool) {
	dash := strings.LastIndexByte(folder, '-')
	partition, err := strconv.ParseInt(folder[dash+1:], 10, 32)
	n = Name{Topic: folder[:max(dash, 0)], Partition: int32(partition)}
	return n, err == nil && n.Topic != "" && n.folder() == folder
}

// idFile is an empty file in a log's folder, whose name says what the batches
// cannot. A name needs no fsync of its own, no read at start-up, and no room on a
// full disk, and it changes atomically.
//
//	<topic id, 32 hex digits>-<log id, 16 hex digits>-<log start offset>[-<revision>].id
type idFile struct {
	topicID [16]byte
	// logID is random and new for each folder, so that no entry of the offsets file can outlive
	// its log and be taken for a successor's.
	logID int64
	start int64
	// revision rises to void the log's records in the write-ahead log. It is left out while it is 0.
	revision int64
}

func (f idFile) String() string {
	name := fmt.Sprintf("%x-%016x-%d", f.topicID, f.logID, f.start)
	if f.revision > 0 {
		name += fmt.Sprint("-", f.revision)
	}
	return name + ".id"
}

func parseIDFile(name string) (f idFile, ok bool) {
	if !strings.HasSuffix(name, ".id") {
		return f, false
	}
	var topicID []byte
	_, _ = fmt.Sscanf(name, "%32x-%16x-%d-%d", &topicID, &f.logID, &f.start, &f.revision) // The comparison below is the check.
	copy(f.topicID[:], topicID)
	return f, f.start >= 0 && f.String() == name
}

func randomID() (id [16]byte) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}

func newLogID() int64 {
	id := randomID()
	return int64(binary.BigEndian.Uint64(id[:]) >> 1)
}

// swap is a finished replacement for the segments in base..next. Once its name
// is durable, they count as replaced.
//
//	<base offset>-<next offset>.swap
type swap struct{ base, next int64 }

func (s swap) String() string { return fmt.Sprintf("%020d-%020d.swap", s.base, s.next) }

// listing is the content of a log's folder.
type listing struct {
	idFile      *idFile
	gapsEnd     int64
	segments    []int64 // base offsets, in order
	checkpoints []int64
	swaps       []swap
	unfinished  []string
	epochs      bool // there is a leader epoch file
	foreign     bool // there are other files too
}

func listFolder(fsys vfs.FS, path string) (ls listing, err error) {
	entries, err := fsys.ReadDir(path)
	for _, e := range entries {
		ls.add(e.Name())
	}
	return ls, err
}

func (ls *listing) add(name string) {
	first, second, _ := strings.Cut(name, "-")
	swapBase, hasBase := segment.ParseName(first, "")
	if base, ok := segment.ParseName(name, segment.LogSuffix); ok {
		ls.segments = append(ls.segments, base)
	} else if base, ok := segment.ParseName(name, segment.CheckpointSuffix); ok {
		ls.checkpoints = append(ls.checkpoints, base)
	} else if next, ok := segment.ParseName(second, ".swap"); ok && hasBase {
		ls.swaps = append(ls.swaps, swap{swapBase, next})
	} else if b, ok := parseIDFile(name); ok {
		ls.idFile = &b
	} else if strings.HasSuffix(name, rewriteSuffix) {
		ls.unfinished = append(ls.unfinished, name)
	} else if end, ok := segment.ParseName(name, gapsSuffix); ok {
		ls.gapsEnd = max(ls.gapsEnd, end)
	} else if name == epochsFile {
		ls.epochs = true
	} else {
		ls.foreign = true
	}
}

func segmentPath(folder string, base int64) string {
	return filepath.Join(folder, segment.FileName(base, segment.LogSuffix))
}

func checkpointPath(folder string, base int64) string {
	return filepath.Join(folder, segment.FileName(base, segment.CheckpointSuffix))
}

const (
	readFlags   = os.O_RDONLY
	createFlags = os.O_RDWR | os.O_CREATE | os.O_TRUNC
)

func removeIfPresent(fsys vfs.FS, path string) error { return vfs.IgnoreMissing(fsys.Remove(path)) }
