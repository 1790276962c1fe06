package registry

func (s *State) deleteVersion(c Command) (Result, []Record, error) {
	v, err := s.find(c.Subject, c.Version, c.Permanent || c.Version != Latest)
	switch {
	case err != nil:
	case c.Permanent && !v.deleted:
		err = Errorf(VersionNotDeleted, "Version %d of subject '%s' must be soft-deleted before it is deleted permanently.", v.Version, c.Subject)
	case !c.Permanent && v.deleted:
		err = Errorf(VersionSoftDeleted, "Version %d of subject '%s' is already soft-deleted. Add permanent=true to delete it for good.", v.Version, c.Subject)
	default:
		err = s.checkDeletable(c, []*version{v})
	}
	if err != nil {
		return Result{}, nil, err
	}
	result := Result{Versions: []int32{v.Version}}
	if c.Permanent {
		return result, s.erase([]*version{v}), nil
	}
	e := v.entry()
	e.Deleted = true
	return result, []Record{schemaRecord(e, v.extra)}, nil
}

func (s *State) deleteSubject(c Command) (result Result, _ []Record, err error) {
	versions := s.subjects[c.Subject]
	switch live := s.IsLive(c.Subject); {
	case versions == nil:
		err = noSubject(c.Subject)
	case c.Permanent && live:
		err = Errorf(SubjectNotDeleted, "Subject '%s' must be soft-deleted before it is deleted permanently.", c.Subject)
	case !c.Permanent && !live:
		err = Errorf(SubjectSoftDeleted, "Subject '%s' is already soft-deleted. Add permanent=true to delete it for good.", c.Subject)
	default:
		err = s.checkDeletable(c, versions)
	}
	if err != nil {
		return Result{}, nil, err
	}
	for _, v := range versions {
		if c.Permanent || !v.deleted {
			result.Versions = append(result.Versions, v.Version)
		}
	}
	if c.Permanent {
		return result, s.erase(versions), nil
	}
	// Compaction drops an earlier record of this kind, so this one covers all versions.
	return result, []Record{{keyFor(keyDeleteSubject, c.Subject), marshal(versions[len(versions)-1].VersionRef)}}, nil
}

// checkDeletable keeps what others refer to. A soft-deleted schema is still served
// by id, so its references may be soft-deleted but not erased.
func (s *State) checkDeletable(c Command, versions []*version) error {
	for _, v := range versions {
		for _, e := range s.ReferencedBy(v.VersionRef, c.Permanent) {
			if c.Op == DeleteVersion || e.Subject != c.Subject {
				return Errorf(StillReferenced, "The schema with id %d refers to version %d of subject '%s'. Delete that one first.", e.ID, v.Version, c.Subject)
			}
		}
	}
	return s.checkWritable(c.Subject)
}

// erase returns the records that delete some versions of one subject for good.
// The subject's settings go with its last version.
func (s *State) erase(versions []*version) (records []Record) {
	lost := map[*stored]int{}
	for _, v := range versions {
		if lost[v.schema]++; lost[v.schema] == len(v.schema.holders) {
			records = append(records, retiredRecord(v.schema.context, v.schema.id, v.schema.digest))
		}
		records = append(records, Record{Key: schemaKey(v.VersionRef)})
	}
	if subject := versions[0].Subject; len(versions) == len(s.subjects[subject]) {
		for _, kind := range []string{keyDeleteSubject, keyConfig, keyMode} {
			records = append(records, Record{Key: keyFor(kind, subject)})
		}
	}
	return records
}
