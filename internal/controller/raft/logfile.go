package raft

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

var errNeedsRewrite = errors.New("the metadata log must be rewritten after an I/O error")

// zeros is what a reserve is written from. Nothing writes to it, so it takes no memory.
var zeros [maxReserve]byte

// logFile writes the file that frame.go draws. One goroutine uses it at a time.
type logFile struct {
	fs   vfs.FS
	path string
	id   identity
	// reserve is how many zeros to keep after the last frame, so that metadata
	// can still change, and topics be deleted, on a full disk. It is at most maxReserve.
	reserve int64

	file    vfs.File // Nil when only a rewrite can be trusted.
	base    int64    // End of the first frame.
	end     int64    // End of the last frame.
	durable int64
	size    int64
}

// load reads the file and cuts a torn tail.
func (l *logFile) load() ([]*pb.Message, error) {
	data, err := vfs.ReadFile(l.fs, l.path)
	if err != nil {
		return nil, err
	}
	if l.id, err = parseFileHeader(data); err != nil {
		return nil, err
	}
	writes, end, err := parseFrames(data)
	if err != nil {
		return nil, err
	}
	first, _, _ := frameAt(data, fileHeaderSize)
	l.base = int64(fileHeaderSize + frameHeaderSize + len(first))
	l.end, l.size = int64(end), int64(len(data))
	if l.file, err = l.fs.OpenFile(l.path, os.O_RDWR); err != nil {
		return nil, err
	}
	// Zeroing keeps the reserve, which truncating would give away.
	if torn := len(bytes.TrimRight(data[end:], "\x00")); torn > 0 {
		_, err = l.file.WriteAt(make([]byte, torn), l.end)
	}
	// A killed process may have left the last frames, or the name, unsynced.
	if err = errors.Join(err, l.file.Sync(), l.fs.SyncDir(filepath.Dir(l.path))); err != nil {
		l.close()
		return nil, err
	}
	l.durable = l.end
	return writes, nil
}

// append adds one frame. After an error other than a full disk, only rewrite
// succeeds: a failed sync may have dropped pages, and must not be tried again.
func (l *logFile) append(write *pb.Message, sync bool) error {
	if l.file == nil {
		return errNeedsRewrite
	}
	payload, err := proto.Marshal(write)
	if err != nil {
		return err
	}
	if err := l.writeFrame(payload); err != nil {
		if !vfs.IsFull(err) {
			l.close()
		}
		return err
	}
	if !sync {
		return nil
	}
	l.renewReserve()
	if err := l.file.Sync(); err != nil {
		l.close()
		return err
	}
	l.durable = l.end
	_ = l.writeFrame(nil) // Only evidence against damage; the next frame serves too.
	return nil
}

func (l *logFile) writeFrame(payload []byte) error {
	frame := appendFrame(nil, l.end, l.durable, payload)
	if _, err := l.file.WriteAt(frame, l.end); err != nil {
		return err
	}
	l.end += int64(len(frame))
	l.size = max(l.size, l.end)
	return nil
}

// renewReserve renews the reserve once half is used, as far as there is room.
func (l *logFile) renewReserve() {
	if left := l.size - l.end; left < l.reserve/2 {
		n, _ := l.file.WriteAt(zeros[:l.reserve-left], l.size)
		l.size += int64(n)
	}
}

// rewrite atomically replaces the file with one that holds a single frame.
func (l *logFile) rewrite(write *pb.Message) error {
	payload, err := proto.Marshal(write)
	if err != nil {
		return err
	}
	data := appendFrame(fileHeader(l.id), fileHeaderSize, 0, payload)
	temp := l.path + vfs.TempSuffix
	size, err := l.writeTemp(temp, data)
	if err != nil {
		_ = l.fs.Remove(temp)
		return err
	}
	l.close() // Windows cannot replace an open file.
	if err := l.fs.Rename(temp, l.path); err != nil {
		return err
	}
	if err := l.fs.SyncDir(filepath.Dir(l.path)); err != nil {
		return err
	}
	file, err := l.fs.OpenFile(l.path, os.O_RDWR)
	if err != nil {
		return err
	}
	end := int64(len(data))
	l.file, l.base, l.end, l.durable, l.size = file, end, end, end, size
	return nil
}

// writeTemp writes data and as much of a reserve as fits. It returns the size.
func (l *logFile) writeTemp(name string, data []byte) (int64, error) {
	file, err := l.fs.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if _, err := file.WriteAt(data, 0); err != nil {
		return 0, err
	}
	reserved, _ := file.WriteAt(zeros[:l.reserve], int64(len(data)))
	return int64(len(data) + reserved), file.Sync()
}

func (l *logFile) close() {
	if l.file != nil {
		_ = l.file.Close() // All that matters was synced.
		l.file = nil
	}
}
