package storage

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/envelope"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// This file has what a follower must take from its leader besides batches, because
// it follows from batches that are gone.

const producersKind = "TMpr"

// ProducersBelow returns a snapshot of the producer state that comes from batches
// below an offset, or nil if there is none.
func (l *Log) ProducersBelow(offset int64) []byte {
	table := locked(l, func() producer.Table { return l.producers.Below(offset) })
	if table.Len() == 0 {
		return nil
	}
	var body envelope.Body
	table.Encode(&body)
	return body.Seal(nil, producersKind)
}

// ResetWithProducers is Reset, after which the log recognises retries of the batches
// before start. The snapshot is what ProducersBelow returned for start.
func (l *Log) ResetWithProducers(start int64, snapshot []byte) error {
	if len(snapshot) == 0 || start <= 0 {
		return l.Reset(start)
	}
	table, err := decodeProducers(snapshot)
	if err != nil {
		return errcode.New(kerr.CorruptMessage, "The leader's producer state cannot be read: %v.", err)
	}
	defer l.lockFiles()()
	if err := l.Err(); err != nil {
		return err
	}
	if err := l.reset(start); err != nil {
		return err
	}
	// It is kept as retention keeps it: in the checkpoint of a segment that is gone.
	state := logState{producers: table}
	anchor := segment.Checkpoint{Index: segment.NewIndex(start - 1), State: state.encode()}
	anchor.Next = start
	l.mu.Lock()
	l.anchor, l.logState = anchor.Base, state
	l.mu.Unlock()
	return l.dir.check(writeFile(l.dir.fs, checkpointPath(l.folder(), anchor.Base), anchor.Encode(), true))
}

func decodeProducers(snapshot []byte) (producer.Table, error) {
	r, _, err := envelope.Open(snapshot, producersKind)
	if err != nil {
		return producer.Table{}, err
	}
	return producer.Decode(r), r.Close()
}

// FollowPurged raises Purged to the leader's, at most to the log's end, and makes
// that durable within seconds. A copy lacks the same tombstones as its original.
func (l *Log) FollowPurged(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.end()); offset > l.offsets.Floor {
		l.offsets.Floor = offset
		l.touch()
	}
}
