package metadata

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

// From level 2 on, the metadata remembers its latest controller terms and
// deleted topics. A position alone cannot expose metadata that was restored from
// a backup, because that grows through the same positions again.
const (
	keptTerms     = 256
	keptDeletions = 4096
)

// TermRecord is the first record of a controller's term.
type TermRecord struct {
	// Number counts the terms, from 0.
	Number int64
	// ID is random, so no other history has this term.
	ID [16]byte
	// Previous is the position at which the term before ended.
	Previous Position
	// RecoveryEpoch is set if an operator rebuilt the metadata at this point.
	// It is above every controller epoch that was used before.
	RecoveryEpoch int64
}

// DeletedTopicRecord goes with a RemoveTopicRecord. It lets a broker that
// missed that record tell a deleted topic from one that the metadata has lost.
type DeletedTopicRecord struct {
	// Number counts the deletions, from 0.
	Number int64
	ID     [16]byte
}

// Slot is where the record is kept, until a later one takes its place.
func (r *TermRecord) Slot() int64 { return r.Number % keptTerms }

// Slot is where the record is kept, until a later one takes its place.
func (r *DeletedTopicRecord) Slot() int64 { return r.Number % keptDeletions }

func (*TermRecord) kind() recordKind         { return kindTerm }
func (*DeletedTopicRecord) kind() recordKind { return kindDeletedTopic }

func (r *TermRecord) code(c *codec) {
	integer(c, &r.Number)
	c.id(&r.ID)
	integer(c, &r.Previous.ControllerEpoch)
	integer(c, &r.Previous.Sequence)
	integer(c, &r.RecoveryEpoch)
}

func (r *DeletedTopicRecord) code(c *codec) {
	integer(c, &r.Number)
	c.id(&r.ID)
}

// history is the part of an image that these records build, in any order.
type history struct {
	terms         []*TermRecord                         // by number
	deletions     btree.Map[int64, *DeletedTopicRecord] // by slot
	deletedIDs    btree.Map[string, struct{}]
	nextDeletion  int64
	recoveryEpoch int64
}

func (r *TermRecord) apply(b *builder) {
	terms := slices.DeleteFunc(slices.Clone(b.history.terms), func(t *TermRecord) bool { return t.Slot() == r.Slot() })
	at, _ := slices.BinarySearchFunc(terms, r, func(a, b *TermRecord) int { return cmp.Compare(a.Number, b.Number) })
	b.history.terms = slices.Insert(terms, at, r)
	b.history.recoveryEpoch = max(b.history.recoveryEpoch, r.RecoveryEpoch)
}

func (r *DeletedTopicRecord) apply(b *builder) {
	h := &b.history
	if old, replaced := h.deletions.Set(r.Slot(), r); replaced {
		h.deletedIDs.Delete(string(old.ID[:]))
	}
	h.deletedIDs.Set(string(r.ID[:]), struct{}{})
	h.nextDeletion = max(h.nextDeletion, r.Number+1)
}

func (h *history) snapshot() (records []Record) {
	for _, t := range h.terms {
		records = append(records, t)
	}
	for d := range values(&h.deletions) {
		records = append(records, d)
	}
	return records
}

// NextTerm returns the record that begins a term after this image.
func (m *Image) NextTerm(id [16]byte) *TermRecord {
	next := &TermRecord{ID: id, Previous: m.Position}
	if n := len(m.history.terms); n > 0 {
		next.Number = m.history.terms[n-1].Number + 1
	}
	return next
}

// RemoveTopic returns the records that delete a topic.
func (m *Image) RemoveTopic(id [16]byte) []Record {
	if m.Level() < Level2 {
		return []Record{&RemoveTopicRecord{id}}
	}
	return []Record{&RemoveTopicRecord{id}, &DeletedTopicRecord{m.history.nextDeletion, id}}
}

// WasDeleted reports whether the topic is among the latest that were deleted.
func (m *Image) WasDeleted(id [16]byte) bool {
	_, ok := m.history.deletedIDs.Get(string(id[:]))
	return ok
}

// RecoveryEpoch returns the controller epoch at which the metadata was last rebuilt, or 0.
func (m *Image) RecoveryEpoch() int64 { return m.history.recoveryEpoch }

// Version names one state of the metadata among all histories.
type Version struct {
	Position
	// Term is the id of the latest term. It is zero before level 2.
	Term [16]byte `json:"term,omitzero"`
	// NextProducerID never falls, so it exposes another history even then.
	NextProducerID int64 `json:"nextProducerId,omitempty"`
}

// Version returns the image's version.
func (m *Image) Version() Version {
	v := Version{Position: m.Position, NextProducerID: m.NextProducerID}
	if n := len(m.history.terms); n > 0 {
		v.Term = m.history.terms[n-1].ID
	}
	return v
}

// Relation is how an image stands to a version that somebody has seen.
type Relation int

const (
	// Includes means that the image is that version, or grew from it.
	Includes Relation = iota
	// Lacks means that the image is older, or of another history.
	Lacks
	// Overrides means that it lacks changes, but an operator has since rebuilt
	// the metadata without them.
	Overrides
)

// RelationTo says whether the image holds all that led to a version. Only the
// counters are compared for a version from before the remembered terms.
func (m *Image) RelationTo(seen Version) Relation {
	terms, missing := m.history.terms, Lacks
	if seen.ControllerEpoch < m.RecoveryEpoch() {
		missing = Overrides
	}
	for term, end := range m.termEnds() {
		if term.ID != seen.Term {
			continue
		}
		if seen.Sequence > end.Sequence {
			return missing
		}
		return Includes
	}
	forgotten := len(terms) > 0 && terms[0].Number > 0 && seen.ControllerEpoch <= terms[0].Previous.ControllerEpoch
	switch {
	case forgotten:
		return Includes
	case seen.Term != [16]byte{}:
		return missing
	case seen.Compare(m.Position) > 0 || seen.NextProducerID > m.NextProducerID:
		return Lacks
	}
	return Includes
}

// termEnds yields the terms, the latest first, with the last position of each.
func (m *Image) termEnds() iter.Seq2[*TermRecord, Position] {
	return func(yield func(*TermRecord, Position) bool) {
		end := m.Position
		for _, term := range slices.Backward(m.history.terms) {
			if !yield(term, end) {
				return
			}
			end = term.Previous
		}
	}
}
