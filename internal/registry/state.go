// Package registry is the schema registry as a state machine: subjects, versions,
// ids, and the rules for changing them. It does no I/O.
//
// A State is built by applying the records of the _schemas topic. A Command is
// decided against it, which gives further records and changes nothing. Any number
// of goroutines may query a State and decide at once, but Apply needs it alone.
package registry

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync/atomic"
)

// State is the whole registry.
type State struct {
	// subjects holds each subject's versions in order. None is empty.
	subjects map[string][]*version
	contexts map[string]*idSpace
	guids    map[GUID][]*stored
	// referrers holds the schemas that refer to a version.
	referrers map[VersionRef]map[*stored]struct{}
	configs   map[string]Config // by subject or scope
	modes     map[string]Mode
	parsed    parsedCache
}

// VersionRef names a version.
type VersionRef struct {
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

// idSpace holds the ids of one context.
type idSpace struct {
	byID map[int32]*stored
	// byDigest has several ids for one content only after an import.
	byDigest map[digest][]*stored
	// retired holds what permanently deleted ids stood for, as recorded in the topic.
	retired map[int32]digest
	highest int32
	// highestDigest lets the highest id be retired later, if another program deleted it.
	highestDigest digest
}

// stored is a content with an id. It lasts while some version has it.
type stored struct {
	Content
	id      int32
	context string
	digest  digest
	guid    GUID
	holders []*version
	// spelling is computed at its first use.
	spelling atomic.Pointer[spelling]
}

type version struct {
	VersionRef
	schema  *stored
	deleted bool
	// extra holds the fields of its record that mean nothing here.
	extra map[string]json.RawMessage
}

func (v *version) entry() Entry {
	return Entry{v.Subject, v.Version, v.schema.id, v.schema.guid, v.schema.Content, v.deleted}
}

// NewState returns an empty registry.
func NewState() *State {
	return &State{
		subjects: map[string][]*version{}, contexts: map[string]*idSpace{}, guids: map[GUID][]*stored{},
		referrers: map[VersionRef]map[*stored]struct{}{}, configs: map[string]Config{}, modes: map[string]Mode{},
	}
}

// ids returns a context's ids, for reading.
func (s *State) ids(context string) *idSpace { return cmp.Or(s.contexts[context], &idSpace{}) }

// noteID makes sure that an id is not given out.
func (s *State) noteID(context string, id int32, d digest) *idSpace {
	ids := s.contexts[context]
	if ids == nil {
		ids = &idSpace{byID: map[int32]*stored{}, byDigest: map[digest][]*stored{}, retired: map[int32]digest{}}
		s.contexts[context] = ids
	}
	if id > ids.highest {
		ids.highest, ids.highestDigest = id, d
	}
	return ids
}

func search(versions []*version, number int32) (int, bool) {
	return slices.BinarySearchFunc(versions, number, func(v *version, n int32) int { return cmp.Compare(v.Version, n) })
}

// at returns a version, soft-deleted or not, or nil.
func (s *State) at(ref VersionRef) *version {
	if i, ok := search(s.subjects[ref.Subject], ref.Version); ok {
		return s.subjects[ref.Subject][i]
	}
	return nil
}

// put adds or replaces a version, unless that would give a known id another schema.
func (s *State) put(e Entry, extra map[string]json.RawMessage) {
	context, d := contextOf(e.Subject), e.digest()
	ids := s.noteID(context, e.ID, d)
	if known := ids.byID[e.ID]; known != nil && known.Text != e.Text {
		return
	}
	if v := s.at(VersionRef{e.Subject, e.Version}); v != nil && v.schema.id == e.ID {
		v.deleted, v.extra = e.Deleted, extra
		return
	}
	s.remove(VersionRef{e.Subject, e.Version})
	schema := ids.byID[e.ID]
	if schema == nil {
		schema = &stored{Content: e.Content, id: e.ID, context: context, digest: d, guid: cmp.Or(e.GUID, GUID(d[:16]))}
		ids.byID[e.ID], ids.byDigest[d] = schema, append(ids.byDigest[d], schema)
		s.guids[schema.guid] = append(s.guids[schema.guid], schema)
		for _, r := range schema.References {
			target := r.target(context)
			if s.referrers[target] == nil {
				s.referrers[target] = map[*stored]struct{}{}
			}
			s.referrers[target][schema] = struct{}{}
		}
	}
	v := &version{VersionRef{e.Subject, e.Version}, schema, e.Deleted, extra}
	i, _ := search(s.subjects[e.Subject], e.Version)
	s.subjects[e.Subject], schema.holders = slices.Insert(s.subjects[e.Subject], i, v), append(schema.holders, v)
}

func (s *State) remove(ref VersionRef) {
	v := s.at(ref)
	if v == nil {
		return
	}
	s.parsed.clear() // A reference to it may come to mean another schema.
	removeFrom(s.subjects, ref.Subject, v)
	schema := v.schema
	if schema.holders = slices.DeleteFunc(schema.holders, func(h *version) bool { return h == v }); len(schema.holders) > 0 {
		return
	}
	ids := s.contexts[schema.context]
	delete(ids.byID, schema.id)
	removeFrom(ids.byDigest, schema.digest, schema)
	removeFrom(s.guids, schema.guid, schema)
	for _, r := range schema.References {
		target := r.target(schema.context)
		if delete(s.referrers[target], schema); len(s.referrers[target]) == 0 {
			delete(s.referrers, target)
		}
	}
}

func removeFrom[K, V comparable](lists map[K][]V, key K, value V) {
	if lists[key] = slices.DeleteFunc(lists[key], func(v V) bool { return v == value }); len(lists[key]) == 0 {
		delete(lists, key)
	}
}

// target returns the version that a schema in a context refers to.
func (r Reference) target(context string) VersionRef {
	return VersionRef{Qualify(context, r.Subject), r.Version}
}
