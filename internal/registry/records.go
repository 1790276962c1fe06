package registry

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Record is a record of the topic, with a JSON key and value in Confluent's
// format. A nil Value is a tombstone.
type Record struct{ Key, Value []byte }

// The types of key. Any other is skipped.
const (
	keySchema        = "SCHEMA"
	keyConfig        = "CONFIG"
	keyMode          = "MODE"
	keyDeleteSubject = "DELETE_SUBJECT"
	keyClearSubject  = "CLEAR_SUBJECT"
	keyNoop          = "NOOP"
)

// retiredPrefix starts the subject of a NOOP record that keeps a permanently
// deleted id from being used again after compaction. Confluent has no such
// record, and NOOP is the type that carries no meaning for it.
const retiredPrefix = "tidemark-retired-id:"

// recordKey has its fields in Confluent's order, since compaction compares bytes.
type recordKey struct {
	Type    string  `json:"keytype"`
	Subject *string `json:"subject"`
	Version int32   `json:"version,omitempty"`
	Magic   int     `json:"magic"`
}

func keyFor(kind, subject string) []byte {
	key := recordKey{Type: kind}
	if subject != "" {
		key.Subject = &subject
	}
	return marshal(key)
}

func schemaKey(ref VersionRef) []byte {
	return marshal(recordKey{keySchema, &ref.Subject, ref.Version, 1})
}

func schemaRecord(e Entry, extra map[string]json.RawMessage) Record {
	value := marshal(struct {
		VersionRef
		ID int32 `json:"id"`
		Content
		Deleted bool `json:"deleted"`
	}{VersionRef{e.Subject, e.Version}, e.ID, e.Content, e.Deleted})
	if len(extra) > 0 {
		value = slices.Concat(value[:len(value)-1], []byte(","), marshal(extra)[1:])
	}
	return Record{schemaKey(VersionRef{e.Subject, e.Version}), value}
}

type retirement struct {
	Context string `json:"context"`
	ID      int32  `json:"id"`
	Digest  string `json:"digest"`
}

func retiredRecord(context string, id int32, d digest) Record {
	return Record{keyFor(keyNoop, fmt.Sprintf("%s%s:%d", retiredPrefix, context, id)), marshal(retirement{context, id, hex.EncodeToString(d[:])})}
}

// Apply takes in the next record of the topic, and keeps none of its bytes. An
// error says that the record could not be read, and has changed nothing.
func (s *State) Apply(r Record) error {
	var key recordKey
	if err := json.Unmarshal(r.Key, &key); err != nil {
		return fmt.Errorf("its key: %w", err)
	}
	var subject string
	if key.Subject != nil {
		subject = Qualify(DefaultContext, *key.Subject)
	}
	switch {
	case key.Type == keySchema:
		return s.applySchema(VersionRef{subject, key.Version}, r.Value)
	case key.Type == keyConfig:
		return s.applyConfig(subject, r.Value)
	case key.Type == keyMode:
		return s.applyMode(subject, r.Value)
	case r.Value == nil:
	case key.Type == keyDeleteSubject:
		return s.applyDeleteSubject(subject, r.Value)
	case key.Type == keyClearSubject:
		s.applyClearSubject(subject)
	case key.Type == keyNoop && strings.HasPrefix(subject, retiredPrefix):
		return s.applyRetirement(r.Value)
	}
	return nil
}

func (s *State) applySchema(ref VersionRef, value []byte) error {
	if value == nil {
		s.remove(ref)
		return nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(value, &fields); err != nil {
		return err
	}
	e := Entry{Subject: ref.Subject, Version: ref.Version}
	for name, raw := range fields {
		var err error
		switch name {
		case "subject", "version":
		case "id":
			err = json.Unmarshal(raw, &e.ID)
		case "schema":
			err = json.Unmarshal(raw, &e.Text)
		case "schemaType":
			err = json.Unmarshal(raw, &e.Type)
		case "references":
			err = json.Unmarshal(raw, &e.References)
		case "deleted":
			err = json.Unmarshal(raw, &e.Deleted)
		case "metadata":
			e.Metadata = raw
		case "ruleSet":
			e.RuleSet = raw
		case "guid":
			_ = json.Unmarshal(raw, &e.GUID) // Without one, it is derived.
			continue
		default:
			continue
		}
		if delete(fields, name); err != nil {
			return fmt.Errorf("its %s: %w", name, err)
		}
	}
	if e.ID < 0 || ref.Version < 1 || IsScope(ref.Subject) || e.Text == "" {
		return errors.New("it lacks a subject, version, id or schema")
	}
	var extra map[string]json.RawMessage
	if len(fields) > 0 {
		extra = maps.Collect(maps.All(fields)) // smaller than the map that held them all
	}
	e.Content = e.tidy()
	s.put(e, extra)
	return nil
}

func (s *State) applyDeleteSubject(subject string, value []byte) error {
	var upTo VersionRef
	if err := json.Unmarshal(value, &upTo); err != nil {
		return err
	}
	for _, v := range s.subjects[subject] {
		v.deleted = v.deleted || v.Version <= upTo.Version
	}
	return nil
}

func (s *State) applyClearSubject(scope string) {
	for _, subject := range s.subjectsIn(scope) {
		for _, v := range slices.Clone(s.subjects[subject]) {
			if v.deleted {
				s.remove(v.VersionRef)
			}
		}
	}
}

func (s *State) applyRetirement(value []byte) error {
	var r retirement
	if err := json.Unmarshal(value, &r); err != nil {
		return err
	}
	var d digest
	raw, _ := hex.DecodeString(r.Digest) // A bad one matches no schema, which is safe.
	copy(d[:], raw)
	s.noteID(r.Context, r.ID, d).retired[r.ID] = d
	return nil
}

func (s *State) applyConfig(subject string, value []byte) error {
	var c Config
	if value == nil {
		delete(s.configs, subject)
		return nil
	} else if err := json.Unmarshal(value, &c); err != nil {
		return err
	}
	delete(c, "subject")
	maps.DeleteFunc(c, func(_ string, v any) bool { return v == nil })
	s.configs[subject] = c
	return nil
}

type modeValue struct {
	Subject string `json:"subject,omitempty"`
	Mode    Mode   `json:"mode"`
}

func (s *State) applyMode(subject string, value []byte) error {
	var m modeValue
	if value == nil {
		delete(s.modes, subject)
		return nil
	} else if err := json.Unmarshal(value, &m); err != nil {
		return err
	}
	s.modes[subject] = m.Mode
	return nil
}
