package registry

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/tidemark-log/tidemark/internal/registry/schema"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

func TestMain(m *testing.M) { testutil.SeededMain(m) }

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

// fixture is a State with its topic.
type fixture struct {
	*State
	t   fataler
	log []Record
}

func newFixture(t fataler) *fixture { return &fixture{State: NewState(), t: t} }

func (f *fixture) write(records ...Record) {
	f.t.Helper()
	for _, r := range records {
		if err := f.Apply(r); err != nil {
			f.t.Fatalf("%s %s: %v", r.Key, r.Value, err)
		}
		f.log = append(f.log, r)
	}
}

func (f *fixture) try(c Command) (Result, error) {
	result, records, err := f.Decide(c)
	f.write(records...)
	return result, err
}

func (f *fixture) do(c Command) Result {
	f.t.Helper()
	result, err := f.try(c)
	if err != nil {
		f.t.Fatalf("%+v: %v", c, err)
	}
	return result
}

func (f *fixture) refuses(c Command, code Code, part string) {
	f.t.Helper()
	if _, err := f.try(c); err == nil || AsError(err).Code != code || !strings.Contains(err.Error(), part) {
		f.t.Fatalf("%+v: got %+v, want %d with %q", c, err, code, part)
	}
}

func (f *fixture) registers(c Command, id, version int32) {
	f.t.Helper()
	if e := f.do(c).Entry; e.ID != id || e.Version != version {
		f.t.Fatalf("%+v: got id %d and version %d, want %d and %d", c, e.ID, e.Version, id, version)
	}
}

// restart loads what compaction leaves of the topic, once tombstones have gone too.
func (f *fixture) restart() {
	old, last := f.log, map[string]int{}
	for i, r := range old {
		last[string(r.Key)] = i
	}
	f.State, f.log = NewState(), nil
	for i, r := range old {
		if last[string(r.Key)] == i && r.Value != nil {
			f.write(r)
		}
	}
}

func register(subject, text string, references ...Reference) Command {
	return Command{Op: Register, Subject: subject, Content: Content{Text: text, References: references}}
}

func imported(subject, text string, id, version int32) Command {
	c := register(subject, text)
	c.ID, c.Version = id, version
	return c
}

func level(subject, name string) Command {
	return Command{Op: SetConfig, Subject: subject, Config: Config{LevelKey: name}}
}

// record returns an Avro record of int fields. One whose name ends in ? has a default.
func record(fields ...string) string {
	var list []string
	for _, field := range fields {
		name, optional := strings.CutSuffix(field, "?")
		list = append(list, fmt.Sprintf(`{"name":%q,"type":"int"%s}`, name, map[bool]string{true: `,"default":0`}[optional]))
	}
	return `{"type":"record","name":"R","fields":[` + strings.Join(list, ",") + `]}`
}

func TestIDsBelongToContents(t *testing.T) {
	f := newFixture(t)
	f.registers(register("a", `"int"`), 1, 1)
	f.registers(register("b", `{"type": "int"}`), 1, 1)
	f.registers(register("a", `"long"`), 2, 2)
	f.registers(register("a", `"int"`), 1, 1) // not checked, though it cannot read a long
	f.registers(register(":.other:a", `"long"`), 1, 1)
	f.do(Command{Op: DeleteVersion, Subject: "a", Version: Latest})
	f.registers(register("a", `"float"`), 3, 3) // checked against version 1 alone
	f.do(Command{Op: DeleteSubject, Subject: "a"})
	f.registers(register("a", `"long"`), 2, 4)
	f.do(Command{Op: DeleteSubject, Subject: "a"})
	f.do(Command{Op: DeleteSubject, Subject: "a", Permanent: true})
	f.restart()
	f.registers(register("a", `"string"`), 4, 1)
}

func TestAnIDKeepsItsContextAfterASoftDeletion(t *testing.T) {
	f := newFixture(t)
	f.registers(register("other", `"int"`), 1, 1)
	f.registers(register(":.c:orders", `"string"`), 1, 1)
	f.do(Command{Op: DeleteSubject, Subject: ":.c:orders"})
	if got := slices.Collect(f.ByID(1, "orders")); len(got) != 1 || got[0].Text != `"string"` {
		t.Errorf("got %+v", got)
	}
}

func TestLevels(t *testing.T) {
	// Each history is accepted by the levels listed.
	for accepting, history := range map[string][]string{
		"NONE":                                           {record("a"), record("b")},
		"NONE BACKWARD BACKWARD_TRANSITIVE":              {record("a"), record()},
		"NONE FORWARD FORWARD_TRANSITIVE":                {record(), record("a")},
		"NONE BACKWARD FORWARD FULL FORWARD_TRANSITIVE":  {record(), record("a?"), record("a")},
		"NONE BACKWARD FORWARD FULL BACKWARD_TRANSITIVE": {record("a"), record("a?"), record()},
		"NONE BACKWARD FORWARD FULL BACKWARD_TRANSITIVE FORWARD_TRANSITIVE FULL_TRANSITIVE": {record(), record("a?"), record("b?")},
	} {
		for _, name := range strings.Fields("NONE BACKWARD FORWARD FULL BACKWARD_TRANSITIVE FORWARD_TRANSITIVE FULL_TRANSITIVE") {
			f := newFixture(t)
			f.do(level("", strings.ToLower(name)))
			for _, text := range history[:len(history)-1] {
				f.do(register("s", text))
			}
			last := register("s", history[len(history)-1])
			problems, err := f.Check("s", 0, last.Content, false)
			if want := slices.Contains(strings.Fields(accepting), name); err != nil || want != (problems == nil) {
				t.Errorf("%s on %s: %v %v", name, history, problems, err)
			} else if want {
				f.do(last)
			} else {
				f.refuses(last, Incompatible, ": reader field has no default")
			}
		}
	}
}

func TestSettingsComeFromTheNearestScope(t *testing.T) {
	f := newFixture(t)
	f.do(level("", "FULL"))
	f.do(level(":.c:", "NONE"))
	f.do(level(":.c:own", "FORWARD"))
	f.do(Command{Op: SetConfig, Subject: "s", Config: Config{"normalize": true}})
	for subject, want := range map[string]string{"s": "FULL", ":.d:s": "FULL", ":.c:s": "NONE", ":.c:own": "FORWARD"} {
		if c, _ := f.Config(subject, true); c[LevelKey] != want {
			t.Errorf("%s has %v, want %s", subject, c, want)
		}
	}
	f.refuses(level("s", "SIDEWAYS"), InvalidConfig, "BACKWARD_TRANSITIVE")
	f.refuses(Command{Op: SetConfig, Config: Config{"overrideRuleSet": map[string]any{"a": 1}}}, InvalidConfig, "not supported")
}

func TestDeletionTakesTwoStepsAndSparesWhatIsReferenced(t *testing.T) {
	f := newFixture(t)
	user := register("user", `["null","R"]`, Reference{"R", "base", Latest})
	f.refuses(user, InvalidSchema, "subject 'base', which does not exist")
	f.do(register("base", record()))
	f.do(user)
	version := Command{Op: DeleteVersion, Subject: "base", Version: 1}
	forGood := func(c Command) Command { c.Permanent = true; return c }
	f.refuses(version, StillReferenced, "id 2")
	f.refuses(Command{Op: DeleteSubject, Subject: "base"}, StillReferenced, "id 2")

	subject := Command{Op: DeleteSubject, Subject: "user"}
	f.refuses(forGood(subject), SubjectNotDeleted, "")
	f.do(subject)
	f.refuses(subject, SubjectSoftDeleted, "")
	f.refuses(forGood(version), VersionNotDeleted, "")
	f.do(version)
	f.refuses(version, VersionSoftDeleted, "")
	f.refuses(register("other", `["null","R"]`, Reference{"R", "base", 1}), InvalidSchema, "which is deleted")
	f.refuses(forGood(version), StillReferenced, "id 2") // Id 2 is still served.
	f.do(forGood(subject))
	f.do(forGood(version))
	f.refuses(version, SubjectNotFound, "")
}

func TestModes(t *testing.T) {
	f := newFixture(t)
	f.do(register("a", `"int"`))
	f.refuses(imported("b", `"long"`, 7, 3), NotPermitted, "not in IMPORT mode")
	f.refuses(Command{Op: SetMode, Mode: Import}, NotPermitted, "force=true")
	f.refuses(Command{Op: SetMode, Mode: "OFF"}, InvalidMode, "")
	f.do(Command{Op: SetMode, Subject: "b", Mode: Import})
	f.registers(imported("b", `"long"`, 7, 3), 7, 3)
	f.registers(imported("b", `"string"`, 5, 1), 5, 1)
	f.refuses(register("b", `"float"`), NotPermitted, "needs an id")
	f.refuses(imported("b", `"float"`, 1, 4), NotPermitted, "id 1 has been given")
	f.refuses(imported("b", `"float"`, 9, 3), NotPermitted, "Version 3")
	f.registers(register("a", `"double"`), 8, 2)

	f.do(Command{Op: SetMode, Mode: ReadOnly})
	f.registers(register("a", `"int"`), 1, 1)
	f.refuses(register("c", `"int"`), NotPermitted, "READONLY")
	f.refuses(Command{Op: DeleteSubject, Subject: "a"}, NotPermitted, "READONLY")
	f.refuses(level("a", "NONE"), NotPermitted, "READONLY")
	f.do(Command{Op: SetMode, Mode: ReadOnlyOverride})
	f.refuses(imported("b", `"float"`, 9, 4), NotPermitted, "READONLY_OVERRIDE")
}

func TestMetadataAndRulesThatAreLeftOutAreKept(t *testing.T) {
	f := newFixture(t)
	f.do(Command{Op: SetConfig, Subject: "s", Config: Config{groupKey: "major"}})
	with := func(text, major string) Command {
		c := register("s", text)
		c.Content.Metadata = json.RawMessage(`{"tags":null,"properties":{"major":"` + major + `"}}`)
		return c
	}
	f.registers(with(`"int"`, "1"), 1, 1)
	f.registers(register("s", `"int"`), 1, 1)
	f.registers(register("s", `"long"`), 2, 2)
	f.refuses(with(`"string"`, "1"), Incompatible, "version 2")
	f.registers(with(`"string"`, "2"), 3, 3)
	if e, err := f.LatestWith("s", map[string]string{"major": "1"}, false); e.Version != 2 {
		t.Errorf("got %+v, %v", e, err)
	}
}

func TestReferencesHaveALimit(t *testing.T) {
	f := newFixture(t)
	last := Reference{}
	for i := range MaxReferences + 1 {
		e := Entry{Subject: fmt.Sprint(i), Version: 1, ID: int32(i + 1), Content: Content{Text: `"int"`}}
		if i > 0 {
			e.References = []Reference{last}
		}
		f.write(schemaRecord(e, nil))
		last = Reference{e.Subject, e.Subject, 1}
	}
	f.refuses(register("s", `"int"`, last), InvalidSchema, "limit of 1000 schemas")
}

func TestRecordsOfAnotherRegistry(t *testing.T) {
	f := newFixture(t)
	write := func(key, value string) {
		r := Record{Key: []byte(key)}
		if value != "" {
			r.Value = []byte(value)
		}
		f.write(r)
	}
	const key = `{"keytype":"SCHEMA","subject":%q,"version":%d,"magic":1}`
	write(`{"keytype":"NOOP","magic":0}`, "")
	write(`{"keytype":"ASSOC","magic":0}`, "{}")
	write(fmt.Sprintf(key, "p", 1), `{"subject":"p","version":1,"id":7,"schemaType":"PROTOBUF","ts":5,"deleted":false,
		"schema":"syntax = \"proto3\";\n\nmessage M {\n  int32 b = 2;\n\n  oneof o {\n    int32 a = 1;\n  }\n}\n"}`)
	write(fmt.Sprintf(key, "broken", 1), `{"id":8,"schema":"{\"type\":\"what\"}"}`)
	write(fmt.Sprintf(key, "clash", 1), `{"id":8,"schema":"\"int\""}`)
	write(fmt.Sprintf(key, "gone", 1), `{"id":9,"schema":"\"int\"","deleted":true}`)
	write(`{"keytype":"CLEAR_SUBJECT","subject":"gone","magic":0}`, `{"subject":"gone"}`)
	write(fmt.Sprintf(key, "gone", 1), "")
	write(`{"keytype":"CONFIG","subject":null,"magic":0}`, `{"compatibilityLevel":"FULL","alias":null}`)
	if got := f.Subjects("", true); !slices.Equal(got, []string{"broken", "p"}) {
		t.Errorf("the subjects are %q", got)
	}

	// Clients find their schemas, though the stored text is not canonical here, or does not parse.
	same := register("p", `syntax="proto3"; message M { oneof o { int32 a = 1; } int32 b = 2; }`)
	same.Content.Type = schema.Protobuf
	f.registers(same, 7, 1)
	f.registers(register("broken", `{"type":"what"}`), 8, 1)
	f.refuses(register("broken", `"int"`), Incompatible, "at level FULL. Version 1 cannot be compared")

	before := len(f.log)
	f.do(Command{Op: DeleteVersion, Subject: "p", Version: 1})
	if r := f.log[before]; string(r.Key) != fmt.Sprintf(key, "p", 1) || !strings.HasSuffix(string(r.Value), `"deleted":true,"ts":5}`) {
		t.Errorf("wrote %s %s", r.Key, r.Value)
	}
	f.restart()
	f.registers(register("new", `"int"`), 10, 1)
	if got, want := string(f.log[len(f.log)-1].Value), `{"subject":"new","version":1,"id":10,"schema":"\"int\"","deleted":false}`; got != want {
		t.Errorf("wrote %s, want %s", got, want)
	}
}

// dump returns all that a client can learn.
func (f *fixture) dump() (all []any) {
	for _, subject := range f.Subjects(AllContexts, true) {
		entries, _ := f.Versions(subject, true)
		all = append(all, entries, f.configOf(subject), f.modeOf(subject))
	}
	return all
}

func TestNoIDHasTwoSchemasAndCompactionChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, given := newFixture(t), map[string]string{}
		f.do(level("", "NONE"))
		for range 100 {
			subject := rapid.SampledFrom([]string{"a", "b", ":.c:a"}).Draw(t, "subject")
			text := rapid.SampledFrom([]string{`"int"`, `"long"`, `"string"`, `"bytes"`, `"null"`}).Draw(t, "text")
			version, permanent := rapid.Int32Range(1, 4).Draw(t, "version"), rapid.Bool().Draw(t, "permanent")
			c := rapid.SampledFrom([]Command{
				register(subject, text), imported(subject, text, rapid.Int32Range(1, 8).Draw(t, "id"), version),
				{Op: DeleteSubject, Subject: subject, Permanent: permanent},
				{Op: DeleteVersion, Subject: subject, Version: version, Permanent: permanent},
				{Op: SetMode, Subject: subject, Mode: Import, Force: true}, {Op: DeleteMode, Subject: subject},
			}).Draw(t, "command")
			if result, err := f.try(c); err == nil && c.Op == Register {
				id := fmt.Sprint(contextOf(subject), result.Entry.ID)
				if former, ok := given[id]; ok && former != text {
					t.Fatalf("id %s was given to %s and then to %s", id, former, text)
				}
				given[id] = text
				if e, _ := f.Version(subject, result.Entry.Version, false); !cmp.Equal(e, result.Entry) {
					t.Fatalf("answered %+v, but stored %+v", result.Entry, e)
				}
			}
			if before := f.dump(); rapid.IntRange(0, 9).Draw(t, "restart") == 9 {
				if f.restart(); !cmp.Equal(before, f.dump()) {
					t.Fatal(cmp.Diff(before, f.dump()))
				}
			}
		}
	})
}

func FuzzApply(f *testing.F) {
	for _, r := range []Record{
		schemaRecord(Entry{Subject: "a", Version: 1, ID: 1, Content: Content{Text: `"R"`, References: []Reference{{"R", "a", 1}}}}, nil),
		retiredRecord(".", 3, digest{}), {keyFor(keyConfig, "a"), []byte("null")}, {keyFor(keyMode, ""), []byte(`{"mode":"IMPORT"}`)},
	} {
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		x := newFixture(t)
		x.do(register("a", `"int"`))
		before := x.dump()
		if err := x.Apply(Record{key, value}); err != nil && !cmp.Equal(before, x.dump()) {
			t.Fatalf("a record that was refused changed the state: %v", err)
		}
		for _, c := range []Command{
			register("a", `"long"`), level("a", "FULL"), {Op: DeleteConfig, Subject: "a"},
			{Op: DeleteSubject, Subject: "a"}, {Op: DeleteSubject, Subject: "a", Permanent: true},
		} {
			_, _ = x.try(c)
		}
	})
}
