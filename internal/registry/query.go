package registry

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Latest stands for a subject's highest version.
const Latest = -1

// AllContexts starts a prefix that matches subjects in every context.
const AllContexts = ":*:"

// Subjects returns, in order, the subjects that start with a prefix. The prefix
// names a context as a subject does, or all of them with ":*:".
func (s *State) Subjects(prefix string, deleted bool) []string {
	prefix, everywhere := strings.CutPrefix(prefix, AllContexts)
	wanted, prefix := Split(prefix)
	subjects := []string{}
	for subject := range s.subjects {
		context, name := Split(subject)
		if (everywhere || context == wanted) && strings.HasPrefix(name, prefix) && (deleted || s.IsLive(subject)) {
			subjects = append(subjects, subject)
		}
	}
	slices.Sort(subjects)
	return subjects
}

// subjectsIn returns the subjects that a name stands for: a scope's, or itself.
func (s *State) subjectsIn(name string) []string {
	if IsScope(name) {
		return s.Subjects(cmp.Or(name, AllContexts), true)
	}
	return []string{name}
}

// latest returns a subject's highest version, or nil.
func (s *State) latest(subject string, deleted bool) *version {
	for _, v := range slices.Backward(s.subjects[subject]) {
		if deleted || !v.deleted {
			return v
		}
	}
	return nil
}

// IsLive reports whether a subject has a version that is not deleted.
func (s *State) IsLive(subject string) bool { return s.latest(subject, false) != nil }

func noSubject(subject string) error {
	return Errorf(SubjectNotFound, "Subject '%s' not found.", subject)
}

// Versions returns a subject's versions in order. Here and below, deleted says
// whether soft-deleted ones count.
func (s *State) Versions(subject string, deleted bool) ([]Entry, error) {
	var entries []Entry
	for _, v := range s.subjects[subject] {
		if deleted || !v.deleted {
			entries = append(entries, v.entry())
		}
	}
	if entries == nil {
		return nil, noSubject(subject)
	}
	return entries, nil
}

// Version returns one version, or the Latest.
func (s *State) Version(subject string, number int32, deleted bool) (Entry, error) {
	v, err := s.find(subject, number, deleted)
	if err != nil {
		return Entry{}, err
	}
	return v.entry(), nil
}

func (s *State) find(subject string, number int32, deleted bool) (*version, error) {
	v := s.latest(subject, deleted)
	if v == nil {
		return nil, noSubject(subject)
	}
	if number != Latest {
		if v = s.at(VersionRef{subject, number}); v == nil || v.deleted && !deleted {
			return nil, Errorf(VersionNotFound, "Version %d of subject '%s' not found.", number, subject)
		}
	}
	return v, nil
}

// LatestWith returns a subject's highest version whose metadata has some properties.
func (s *State) LatestWith(subject string, properties map[string]string, deleted bool) (Entry, error) {
	entries, err := s.Versions(subject, deleted)
	for _, e := range slices.Backward(entries) {
		has := e.properties()
		maps.DeleteFunc(has, func(key, _ string) bool { _, asked := properties[key]; return !asked })
		if maps.Equal(has, properties) {
			return e, nil
		}
	}
	return Entry{}, cmp.Or(err, Errorf(SchemaNotFound, "No version of subject '%s' has that metadata.", subject))
}

// Holders yields the versions that have one schema, soft-deleted ones too.
type Holders = func(yield func(Entry) bool)

func holdersOf(schemas ...*stored) Holders {
	return func(yield func(Entry) bool) {
		for _, schema := range schemas {
			for i := 0; schema != nil && i < len(schema.holders); i++ {
				if !yield(schema.holders[i].entry()) {
					return
				}
			}
		}
	}
}

// ByID finds an id in a subject's context. If the subject names none, and exists
// only in another context with that id, even soft-deleted, it is taken to mean that one.
func (s *State) ByID(id int32, subject string) Holders {
	context, name := Split(subject)
	if context == DefaultContext && name != "" && s.subjects[subject] == nil {
		for _, other := range slices.Sorted(maps.Keys(s.contexts)) {
			if slices.ContainsFunc(s.subjects[Qualify(other, name)], func(v *version) bool { return v.schema.id == id }) {
				context = other
				break
			}
		}
	}
	return holdersOf(s.ids(context).byID[id])
}

// ByGUID finds a GUID, in any context.
func (s *State) ByGUID(guid GUID) Holders { return holdersOf(s.guids[guid]...) }

// Holds reports whether a subject has a live version with a GUID or, if that is zero, with an id.
func (s *State) Holds(subject string, id int32, guid GUID) bool {
	for _, v := range slices.Backward(s.subjects[subject]) {
		if !v.deleted && (v.schema.guid == guid || guid == GUID{} && v.schema.id == id) {
			return true
		}
	}
	return false
}

// ReferencedBy returns the versions that refer to one, in order of id.
func (s *State) ReferencedBy(ref VersionRef, deleted bool) []Entry {
	var entries []Entry
	for e := range holdersOf(slices.Collect(maps.Keys(s.referrers[ref]))...) {
		if deleted || !e.Deleted {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Version, b.Version))
	})
	return entries
}
