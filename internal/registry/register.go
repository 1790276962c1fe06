package registry

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
)

// Lookup returns the version of a subject that has a content.
func (s *State) Lookup(subject string, c Content, normalize, deleted bool) (Entry, error) {
	if s.latest(subject, deleted) == nil {
		return Entry{}, noSubject(subject)
	}
	p, err := s.propose(subject, c, normalize)
	v := s.match(subject, c, p, deleted)
	if v == nil {
		return Entry{}, cmp.Or(err, Errorf(SchemaNotFound, "Schema not found under subject '%s'.", subject))
	}
	return v.entry(), nil
}

// match returns the highest version that has what a client sent, or nil. The
// proposal may have failed to parse, as a stored text may. Metadata and rules
// that are left out match any, so that a client that knows nothing of them does
// not register a version without them.
func (s *State) match(subject string, sent Content, p proposal, deleted bool) *version {
	sent = sent.tidy()
	normalized := sync.OnceValue(func() digest { d, _ := normalDigest(p.Content, p.parsed); return d })
	same := func(a, b Content) bool { return a.Text == b.Text && slices.Equal(a.References, b.References) }
	for _, matches := range []func(*version) bool{
		func(v *version) bool { return same(v.schema.Content, p.Content) || same(v.schema.Content, sent) },
		func(v *version) bool {
			sp := s.spellingOf(v)
			return p.parsed != nil && (sp.foreign || p.normalized) && sp.normalized != digest{} && sp.normalized == normalized()
		},
	} {
		for _, v := range slices.Backward(s.subjects[subject]) {
			if (deleted || !v.deleted) && v.schema.Type == sent.Type &&
				(sent.Metadata == nil || bytes.Equal(sent.Metadata, v.schema.Metadata)) &&
				(sent.RuleSet == nil || bytes.Equal(sent.RuleSet, v.schema.RuleSet)) && matches(v) {
				return v
			}
		}
	}
	return nil
}

func (s *State) register(c Command) (Result, []Record, error) {
	if IsScope(c.Subject) {
		return Result{}, nil, Errorf(InvalidSubject, "A schema needs a subject with a name.")
	}
	p, invalid := s.propose(c.Subject, c.Content, c.Normalize)
	if v := s.match(c.Subject, c.Content, p, false); v != nil && (c.ID <= 0 || c.ID == v.schema.id && (c.Version <= 0 || c.Version == v.Version)) {
		return Result{Entry: v.entry()}, nil, nil
	}
	if err := cmp.Or(s.checkWritable(c.Subject), invalid); err != nil {
		return Result{}, nil, err
	}
	e := Entry{Subject: c.Subject, Version: 1, Content: p.Content}
	if last := s.latest(c.Subject, true); last != nil {
		e.Version = last.Version + 1
	}
	var err error
	if s.modeOf(c.Subject) == Import {
		err = s.takeImport(&e, c)
	} else {
		err = s.takeNew(&e, c, p)
	}
	if err == nil && (e.ID < 1 || e.Version < 1) {
		err = Errorf(NotPermitted, "An import has used the highest id or version, %d.", math.MaxInt32)
	}
	d := e.digest()
	e.GUID = GUID(d[:16])
	if known := s.ids(contextOf(c.Subject)).byID[e.ID]; known != nil {
		e.Content, e.GUID = known.Content, known.guid
	}
	return Result{Entry: e}, []Record{schemaRecord(e, nil)}, err
}

// takeNew checks a new version, and gives it its id.
func (s *State) takeNew(e *Entry, c Command, p proposal) error {
	switch {
	case c.ID > 0:
		return Errorf(NotPermitted, "Subject '%s' is not in %s mode, so a schema cannot be given its id.", c.Subject, Import)
	case c.Version > 0 && c.Version != e.Version:
		return Errorf(InvalidSchema, "The next version of subject '%s' is %d, not %d.", c.Subject, e.Version, c.Version)
	}
	for _, r := range p.References {
		if v := s.at(r.target(contextOf(c.Subject))); v.deleted {
			return Errorf(InvalidSchema, "The schema refers to version %d of subject '%s', which is deleted.", v.Version, v.Subject)
		}
	}
	p.Content = s.inherit(c.Subject, p.Content)
	if problems := s.problems(c.Subject, p, nil); len(problems) > 0 {
		return Errorf(Incompatible, "The schema is incompatible with subject '%s' at level %s. %s",
			c.Subject, s.configOf(c.Subject).text(LevelKey), strings.Join(problems, " "))
	}
	ids := s.ids(contextOf(c.Subject))
	e.Content, e.ID = p.Content, ids.highest+1
	if known := ids.byDigest[p.digest()]; known != nil {
		e.ID = slices.MinFunc(known, func(a, b *stored) int { return cmp.Compare(a.id, b.id) }).id
	}
	return nil
}

// inherit fills in the metadata and rules that are left out from the latest version.
func (s *State) inherit(subject string, c Content) Content {
	if last := s.latest(subject, false); last != nil {
		if c.Metadata == nil {
			c.Metadata = last.schema.Metadata
		}
		if c.RuleSet == nil {
			c.RuleSet = last.schema.RuleSet
		}
	}
	return c
}

// takeImport takes the client's id and version, unless they stand for something else.
func (s *State) takeImport(e *Entry, c Command) error {
	if c.ID <= 0 {
		return Errorf(NotPermitted, "Subject '%s' is in %s mode, where a schema needs an id.", c.Subject, Import)
	}
	if e.ID = c.ID; c.Version > 0 {
		e.Version = c.Version
	}
	ids, d := s.ids(contextOf(c.Subject)), e.digest()
	former, used := ids.retired[e.ID]
	if known := ids.byID[e.ID]; known != nil {
		former, used = known.digest, true
	}
	if used && former != d && former != c.Content.tidy().digest() {
		return Errorf(NotPermitted, "The id %d has been given to another schema. Import into a context of its own.", e.ID)
	}
	if v := s.at(VersionRef{e.Subject, e.Version}); v != nil && v.schema.id != e.ID {
		return Errorf(NotPermitted, "Version %d of subject '%s' has another schema.", e.Version, e.Subject)
	}
	return nil
}

// Check returns why a content is not compatible with one version of a subject,
// or with its Latest. With version 0 it makes the check that registering would.
func (s *State) Check(subject string, number int32, c Content, normalize bool) ([]string, error) {
	p, err := s.propose(subject, c, normalize)
	if err != nil || number == 0 && s.match(subject, c, p, false) != nil || number == Latest && !s.IsLive(subject) {
		return nil, err
	}
	var only *version
	if number != 0 {
		if only, err = s.find(subject, number, false); err != nil {
			return nil, err
		}
	}
	p.Content = s.inherit(subject, p.Content)
	return s.problems(subject, p, only), nil
}

// problems compares a proposal with one version, or else with those that the
// subject's level names. It stops at the first version that has problems.
func (s *State) problems(subject string, p proposal, only *version) []string {
	config := s.configOf(subject)
	direction, transitive := strings.CutSuffix(config.text(LevelKey), "_TRANSITIVE")
	if direction == "NONE" {
		return nil
	}
	versions, group := s.subjects[subject], config.text(groupKey)
	if only != nil {
		versions = []*version{only}
	}
	for _, v := range slices.Backward(versions) {
		if v.deleted || group != "" && v.schema.properties()[group] != p.properties()[group] {
			continue
		}
		if problems := s.compare(p, v, direction, config.text(policyKey) == "LENIENT"); problems != nil || !transitive {
			return problems
		}
	}
	return nil
}

func (s *State) compare(p proposal, v *version, direction string, lenient bool) (problems []string) {
	old, err := s.Parse(v.Subject, v.schema.Content)
	if err != nil {
		return []string{fmt.Sprintf("Version %d cannot be compared, because it does not parse: %v. Delete it, or set the level to NONE.", v.Version, err)}
	}
	if direction != "FORWARD" {
		for _, problem := range p.parsed.Reads(old, lenient) {
			problems = append(problems, fmt.Sprintf("The new schema (reader) cannot read version %d (writer): %v.", v.Version, problem))
		}
	}
	if direction != "BACKWARD" {
		for _, problem := range old.Reads(p.parsed, lenient) {
			problems = append(problems, fmt.Sprintf("Version %d (reader) cannot read the new schema (writer): %v.", v.Version, problem))
		}
	}
	return problems
}
