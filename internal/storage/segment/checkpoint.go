package segment

import (
	"errors"
	"io"
	"os"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
)

const (
	summaryKind = "TMsu"
	indexKind   = "TMix"
	digestsKind = "TMdg"
	// summaryLimit leaves room for later releases to add to the summary.
	summaryLimit = 512
)

// Checkpoint is the index of a segment's first Size bytes, and the log's state
// after them. On disk it is three frames, so that opening a log can stop at the first:
//
//	"TMsu"  base, next, size, first timestamp, max timestamp, aborted from, digest,
//	        first arrival, last arrival
//	"TMix"  size and digest again,
//	        count, then for each entry, as differences from the one before: offset, position, max before
//	        count, then for each aborted transaction: producer id, first offset, marker offset
//	        the state, to the end of the body
//	"TMdg"  size and digest again, then each entry's digest
//
// The arrivals and the third frame may be missing, and older releases ignore them.
type Checkpoint struct {
	Index
	State frame.Body
}

// Encode returns the content of a checkpoint's file.
func (c *Checkpoint) Encode() []byte {
	var summary, body frame.Body
	summary.Put(c.Base, c.Next, c.Size, c.FirstTimestamp, c.MaxTimestamp, c.AbortedFrom, c.Digest, c.Arrival.First, c.Arrival.Last)
	body.Put(c.Size, c.Digest, int64(len(c.Entries)))
	var last Entry
	for _, e := range c.Entries {
		body.Put(e.Offset-last.Offset, e.Position-last.Position, e.MaxBefore-last.MaxBefore)
		last = e
	}
	body.Put(int64(len(c.Aborted)))
	for _, a := range c.Aborted {
		body.Put(a.ProducerID, a.First, a.Last)
	}
	data := append(body, c.State...).AppendFrame(summary.AppendFrame(nil, summaryKind), indexKind)
	if c.NoDigests {
		return data
	}
	var digests frame.Body
	digests.Put(c.Size, c.Digest)
	for _, e := range c.Entries {
		digests.Put(e.Digest)
	}
	return digests.AppendFrame(data, digestsKind)
}

// DecodeCheckpoint is the inverse of Encode. It fails with frame.ErrInvalid.
func DecodeCheckpoint(data []byte) (c Checkpoint, err error) {
	if c.Summary, data, err = decodeSummary(data); err != nil {
		return c, err
	}
	r, data, err := frame.Decode(data, indexKind)
	if err != nil {
		return c, err
	}
	r.Require(r.Int() == c.Size && r.Int() == c.Digest)
	c.Entries = make([]Entry, r.Count())
	var last Entry
	for i := range c.Entries {
		e := Entry{Boundary: Boundary{last.Offset + r.Int(), last.Position + r.Int()}, MaxBefore: last.MaxBefore + r.Int()}
		r.Require(e.Offset > last.Offset && e.Offset < c.Next && e.Position > last.Position && e.Position < c.Size)
		c.Entries[i], last = e, e
	}
	for range r.Count() {
		c.Aborted = append(c.Aborted, producer.Aborted{ProducerID: r.Int(), First: r.Int(), Last: r.Int()})
	}
	c.State, c.NoDigests = r.Rest(), len(c.Entries) > 0 && c.decodeDigests(data) != nil
	return c, r.Close()
}

func (c *Checkpoint) decodeDigests(data []byte) error {
	r, _, err := frame.Decode(data, digestsKind)
	if err != nil {
		return err
	}
	r.Require(r.Int() == c.Size && r.Int() == c.Digest)
	for i := range c.Entries {
		c.Entries[i].Digest = r.Int()
	}
	return r.Close()
}

func decodeSummary(data []byte) (s Summary, rest []byte, err error) {
	r, rest, err := frame.Decode(data, summaryKind)
	if err != nil {
		return s, nil, err
	}
	s = Summary{r.Int(), r.Int(), r.Int(), r.Int(), r.Int(), r.Int(), r.Int(), Arrival{}}
	if len(r.Rest()) > 0 {
		s.Arrival = Arrival{r.Int(), r.Int()}
	}
	r.Require(s.Base >= 0 && s.Next >= s.Base && s.Size >= 0)
	return s, rest, r.Close()
}

// ReadSummary reads only the start of a checkpoint's file.
func ReadSummary(fsys vfs.FS, path string) (Summary, error) {
	data, err := vfs.ReadPrefix(fsys, path, summaryLimit)
	if err != nil {
		return Summary{}, err
	}
	s, _, err := decodeSummary(data)
	return s, err
}

// ReadCheckpoint reads a checkpoint's file.
func ReadCheckpoint(fsys vfs.FS, path string) (Checkpoint, error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, io.EOF) {
		err = frame.ErrInvalid // It shrank while being read.
	}
	if err != nil {
		return Checkpoint{}, err
	}
	return DecodeCheckpoint(data)
}

// IsAbsent reports whether an error from reading a checkpoint only means that it must be rebuilt.
func IsAbsent(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, frame.ErrInvalid)
}
