// Package epoch is the leader epoch cache (KIP-101, KIP-279): the offset at which each leader
// epoch of a log starts, from which replicas and consumers learn where their copies diverge. It
// does no I/O and no locking.
package epoch

import (
	"slices"
	"sort"

	"github.com/tidemark-log/tidemark/internal/storage/frame"
)

// None stands for no epoch.
const None = -1

// Start is the first offset of a leader epoch.
type Start struct {
	Epoch int32
	Start int64
}

// History rises strictly in both epoch and offset. Only its last epoch can be without records.
// No method overwrites an element, so a copy stays valid while the original changes.
type History []Start

// Assign records that the log's end, offset, belongs to an epoch.
func (h *History) Assign(epoch int32, offset int64) {
	n := len(*h)
	if epoch < 0 || n > 0 && (*h)[n-1].Epoch == epoch {
		return
	}
	for n > 0 && ((*h)[n-1].Start >= offset || (*h)[n-1].Epoch > epoch) {
		n--
	}
	if *h = slices.Clip((*h)[:n]); n == 0 || (*h)[n-1].Epoch != epoch {
		*h = append(*h, Start{Epoch: epoch, Start: offset})
	}
}

// At returns the epoch that an offset belongs to, or None.
func (h History) At(offset int64) int32 {
	if i := h.upTo(offset); i > 0 {
		return h[i-1].Epoch
	}
	return None
}

// Only returns the epoch that all of the offsets from..to (exclusive) belong to, or None.
func (h History) Only(from, to int64) int32 {
	if i := h.upTo(from); i > 0 && (i == len(h) || h[i].Start >= to) {
		return h[i-1].Epoch
	}
	return None
}

// Contradicts reports whether an offset is known to belong to another epoch than the one claimed.
func (h History) Contradicts(offset int64, claimed int32) bool {
	known := h.At(offset)
	return known != None && known != claimed
}

// upTo counts the epochs that start at or before offset.
func (h History) upTo(offset int64) int {
	return sort.Search(len(h), func(i int) bool { return h[i].Start > offset })
}

// End returns the greatest epoch that is at most the given one, and the offset
// after its last record. An epoch older than all ends where the history starts.
func (h History) End(epoch int32, logEnd int64) (found int32, end int64) {
	i := sort.Search(len(h), func(i int) bool { return h[i].Epoch > epoch })
	switch {
	case len(h) == 0:
		return None, logEnd
	case i == 0:
		return epoch, h[0].Start
	case i == len(h):
		return h[i-1].Epoch, logEnd
	}
	return h[i-1].Epoch, h[i].Start
}

// TruncateFromEnd forgets the epochs that start at or after offset.
func (h *History) TruncateFromEnd(offset int64) { *h = slices.Clip((*h)[:h.upTo(offset-1)]) }

// TruncateFromStart forgets the epochs that end before offset. It keeps that of the
// record just before, which is the last epoch of a log that retention emptied.
func (h *History) TruncateFromStart(offset int64) {
	if i := h.upTo(offset - 1); i > 1 {
		*h = (*h)[i-1:]
	}
}

// Encode writes a count, then each epoch and its start.
func (h History) Encode(body *frame.Body) {
	body.Put(int64(len(h)))
	for _, e := range h {
		body.Put(int64(e.Epoch), e.Start)
	}
}

// Decode is the inverse of Encode.
func Decode(r *frame.Reader) History {
	h := make(History, r.Count())
	for i := range h {
		h[i] = Start{Epoch: int32(r.Int()), Start: r.Int()}
		r.Require(i == 0 || h[i-1].Epoch < h[i].Epoch && h[i-1].Start < h[i].Start)
	}
	return h
}
