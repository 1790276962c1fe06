package schemas

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/schema"
	"github.com/tidemark-log/tidemark/internal/registry/serde"
)

// read answers with what a query returns.
func read[T any](c *call, query func(*registry.State) (T, error)) (reply T, err error) {
	run := c.service.Read
	if c.body != nil || c.serialized() {
		run = c.service.ReadAndParse
	}
	err = run(c.request.Context(), func(state *registry.State) (err error) {
		reply, err = query(state)
		return err
	})
	return reply, err
}

// readSubject is read for a query about the path's subject.
func readSubject[T any](c *call, query func(state *registry.State, subject string) (T, error)) (any, error) {
	return read(c, func(state *registry.State) (reply T, err error) {
		subject, err := c.Resolve(state, kmsg.ACLOperationDescribe, c.subject())
		if err != nil {
			return reply, err
		}
		return query(state, subject)
	})
}

// readEntry is readSubject for one version, in the format that was asked for.
func readEntry(c *call, query func(state *registry.State, subject string) (registry.Entry, error)) (any, error) {
	return readSubject(c, func(state *registry.State, subject string) (registry.Entry, error) {
		e, err := query(state, subject)
		return c.formatted(state, e), err
	})
}

func (c *call) serialized() bool { return strings.EqualFold(c.query.Get("format"), "serialized") }

// formatted leaves a text that does not parse as it is.
func (c *call) formatted(state *registry.State, e registry.Entry) registry.Entry {
	if c.serialized() && e.Type == schema.Protobuf {
		if parsed, err := state.Parse(e.Subject, e.Content); err == nil {
			if text, err := parsed.Serialized(); err == nil {
				e.Text = text
			}
		}
	}
	return e
}

// identified is a schema without a subject.
type identified struct {
	ID   int32         `json:"id"`
	GUID registry.GUID `json:"guid"`
	registry.Content
}

// textOf turns a route that answers with a schema into one that answers with its text.
func textOf(serve func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		reply, err := serve(c)
		if e, ok := reply.(registry.Entry); ok {
			return plainText(e.Text), err
		}
		s, _ := reply.(identified)
		return plainText(s.Text), err
	}
}

// ref returns the path's id or GUID, and the subject that tells its context.
func (c *call) ref() (ref serde.Ref, subject string, err error) {
	if guid := c.request.PathValue("guid"); guid != "" {
		err = ref.GUID.UnmarshalText([]byte(guid))
	} else {
		var id int64
		id, err = strconv.ParseInt(c.request.PathValue("id"), 10, 32)
		ref.ID = int32(id)
	}
	if err != nil {
		err = registry.Errorf(registry.SchemaNotFound, "The schema was not found: %.100v.", err)
	}
	return ref, registry.Qualify(c.context, c.query.Get("subject")), err
}

func (c *call) schema() (any, error) {
	ref, subject, err := c.ref()
	if err != nil {
		return nil, err
	}
	var e registry.Entry
	err = c.service.ReadCached(c.request.Context(), func(state *registry.State) (err error) {
		e, err = c.Find(state, ref, subject)
		return err
	})
	if err == nil {
		e, err = c.reformat(e)
	}
	return identified{e.ID, e.GUID, e.Content}, err
}

// reformat is formatted for a version that has been read already.
func (c *call) reformat(e registry.Entry) (_ registry.Entry, err error) {
	if c.serialized() {
		err = c.service.Parse(c.request.Context(), func(state *registry.State) error {
			e = c.formatted(state, e)
			return nil
		})
	}
	return e, err
}

func (c *call) holders() ([]registry.VersionRef, error) {
	ref, subject, err := c.ref()
	if err != nil {
		return nil, err
	}
	return read(c, func(state *registry.State) (versions []registry.VersionRef, err error) {
		for e := range ref.In(state, subject) {
			if c.Sees(e.Subject) && c.wanted(e.Deleted) {
				versions = append(versions, registry.VersionRef{Subject: e.Subject, Version: e.Version})
			}
		}
		slices.SortFunc(versions, func(a, b registry.VersionRef) int {
			return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Version, b.Version))
		})
		_, err = c.Find(state, ref, subject)
		return versions, err
	})
}

func (c *call) versionsOfID() (any, error) {
	versions, err := c.holders()
	return page(c, versions), err
}

func (c *call) subjectsOfID() (any, error) {
	versions, err := c.holders()
	var subjects []string
	for _, v := range versions {
		subjects = append(subjects, v.Subject)
	}
	return page(c, slices.Compact(subjects)), err
}

// withDeleted reports whether soft-deleted things are asked for.
func (c *call) withDeleted() bool { return c.flag("deleted") || c.flag("deletedOnly") }

func (c *call) wanted(deleted bool) bool {
	return deleted && c.withDeleted() || !deleted && !c.flag("deletedOnly")
}

// visibleSubjects applies subjectPrefix, which by default matches every context.
func (c *call) visibleSubjects(state *registry.State) []string {
	prefix := c.query.Get("subjectPrefix")
	switch {
	case c.scoped:
		prefix = registry.Qualify(c.context, strings.TrimPrefix(prefix, registry.AllContexts))
	case !c.query.Has("subjectPrefix"):
		prefix = registry.AllContexts
	}
	return slices.DeleteFunc(state.Subjects(prefix, c.withDeleted()), func(subject string) bool { return !c.Sees(subject) })
}

func (c *call) subjects() (any, error) {
	return read(c, func(state *registry.State) ([]string, error) {
		return page(c, slices.DeleteFunc(c.visibleSubjects(state), func(subject string) bool { return !c.wanted(!state.IsLive(subject)) })), nil
	})
}

func (c *call) contexts() (any, error) {
	return read(c, func(state *registry.State) ([]string, error) {
		contexts := []string{registry.DefaultContext}
		for _, subject := range state.Subjects(registry.AllContexts, true) {
			if context, _ := registry.Split(subject); c.Sees(subject) {
				contexts = append(contexts, context)
			}
		}
		slices.Sort(contexts)
		return page(c, slices.Compact(contexts)), nil
	})
}

func (c *call) schemas() (any, error) {
	return read(c, func(state *registry.State) (all []registry.Entry, _ error) {
		for _, subject := range c.visibleSubjects(state) {
			entries, _ := state.Versions(subject, c.withDeleted())
			if c.flag("latestOnly") {
				entries = entries[len(entries)-1:]
			}
			all = append(all, entries...)
		}
		if all = page(c, all); len(all) > maxListed || textBytes(all) > maxListedBytes {
			return nil, registry.Errorf(registry.BadRequest, "The list has more than %d schemas or %d bytes. Use subjectPrefix, or offset and limit.", maxListed, maxListedBytes)
		}
		return all, nil
	})
}

// A list of whole schemas is built in memory.
const (
	maxListed      = 100_000
	maxListedBytes = 64 << 20
)

func textBytes(entries []registry.Entry) (sum int) {
	for _, e := range entries {
		sum += len(e.Text) + len(e.Metadata) + len(e.RuleSet)
	}
	return sum
}

func (c *call) versions() (any, error) {
	return readSubject(c, func(state *registry.State, subject string) (numbers []int32, err error) {
		entries, err := state.Versions(subject, c.withDeleted())
		for _, e := range entries {
			if c.wanted(e.Deleted) {
				numbers = append(numbers, e.Version)
			}
		}
		return page(c, numbers), err
	})
}

func (c *call) entry() (any, error) {
	version, err := c.version()
	if err != nil {
		return nil, err
	}
	return readEntry(c, func(state *registry.State, subject string) (registry.Entry, error) {
		return state.Version(subject, version, c.flag("deleted"))
	})
}

func (c *call) latestWithMetadata() (any, error) {
	keys, values, properties := c.query["key"], c.query["value"], map[string]string{}
	if len(keys) != len(values) {
		return nil, registry.Errorf(registry.BadRequest, "Each key needs a value.")
	}
	for i, key := range keys {
		properties[key] = values[i]
	}
	return readEntry(c, func(state *registry.State, subject string) (registry.Entry, error) {
		return state.LatestWith(subject, properties, c.flag("deleted"))
	})
}

func (c *call) referencedBy() (any, error) {
	version, err := c.version()
	if err != nil {
		return nil, err
	}
	return readSubject(c, func(state *registry.State, subject string) (ids []int32, err error) {
		e, err := state.Version(subject, version, true)
		for _, referrer := range state.ReferencedBy(registry.VersionRef{Subject: subject, Version: e.Version}, false) {
			if c.Sees(referrer.Subject) {
				ids = append(ids, referrer.ID)
			}
		}
		return page(c, slices.Compact(ids)), err
	})
}

func (c *call) lookUp() (any, error) {
	var content registry.Content
	if err := c.decode(&content, registry.InvalidSchema); err != nil {
		return nil, err
	}
	return readEntry(c, func(state *registry.State, subject string) (registry.Entry, error) {
		if err := c.requireReferences(subject, content); err != nil {
			return registry.Entry{}, err
		}
		return state.Lookup(subject, content, c.flag("normalize"), c.flag("deleted"))
	})
}

// verdict always has its messages, whether or not verbose is set.
type verdict struct {
	Compatible bool     `json:"is_compatible"`
	Messages   []string `json:"messages"`
}

func (c *call) check() (_ any, err error) {
	var version int32
	if c.request.PathValue("version") != "" {
		version, err = c.version()
	}
	var content registry.Content
	if err = cmp.Or(err, c.decode(&content, registry.InvalidSchema)); err != nil {
		return nil, err
	}
	return readSubject(c, func(state *registry.State, subject string) (verdict, error) {
		if err := c.requireReferences(subject, content); err != nil {
			return verdict{}, err
		}
		problems, err := state.Check(subject, version, content, c.flag("normalize"))
		return verdict{problems == nil, append([]string{}, problems...)}, err
	})
}
