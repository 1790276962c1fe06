package storage

import (
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
)

// Left alone, the segments behind the WAL would be written all at once when it is reclaimed, and
// every flush would wait behind them. So each piece of a segment is sent to the disk once it is full.
// That is only a hint: nothing counts as durable by it.

const (
	writeBackPiece = 1 << 20
	// maxWriteBacks bounds the hints that wait. A disk that is so far behind needs no more.
	maxWriteBacks = 64
)

type writeBack struct {
	file   *filecache.File
	offset int64
}

// hintWriteBack is told of a range that a flush has put in the WAL, which is less than a piece.
func (d *dir) hintWriteBack(seg *logSegment, from, to int64) {
	if from/writeBackPiece == to/writeBackPiece {
		return
	}
	select {
	case d.writeBacks <- writeBack{seg.file, from - from%writeBackPiece}:
	default:
	}
}

func (d *dir) runWriteBack() {
	for {
		select {
		case <-d.store.stop:
			return
		case w := <-d.writeBacks:
			if h, err := w.file.Acquire(); err == nil { // The segment may be gone.
				vfs.StartWriteBack(h, w.offset, writeBackPiece)
				h.Release()
			}
		}
	}
}
