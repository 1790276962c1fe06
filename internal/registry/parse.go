package registry

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark-log/tidemark/internal/registry/schema"
)

const (
	// MaxReferences bounds the schemas that one refers to, directly or not.
	MaxReferences = 1000
	// maxImportedBytes bounds their texts together.
	maxImportedBytes = 8 << 20
	// maxMetadataBytes bounds a schema's metadata and rules together.
	maxMetadataBytes = 256 << 10
	// cachedBytes bounds the text of the parsed schemas that are kept. Parsed, it
	// takes some tens of times as much.
	cachedBytes = 2 << 20
)

// Imports returns all that a schema in a subject's context refers to, in the order that
// schema.Parse needs. If one name is used for two versions, the nearer use wins.
func Imports(subject string, references []Reference, find func(VersionRef) (Content, error)) ([]schema.Import, error) {
	type use struct {
		Reference
		context string
	}
	var pending []use
	add := func(context string, references []Reference) {
		for _, r := range references {
			pending = append(pending, use{r, context})
		}
	}
	byName, size := map[string]Content{}, 0
	for add(contextOf(subject), references); len(pending) > 0; pending = pending[1:] {
		if _, known := byName[pending[0].Name]; known {
			continue
		}
		target := pending[0].target(pending[0].context)
		c, err := find(target)
		if err != nil {
			return nil, err
		}
		if byName[pending[0].Name], size = c, size+len(c.Text); len(byName) > MaxReferences || size > maxImportedBytes {
			return nil, fmt.Errorf("it refers to more than the limit of %d schemas, or %d bytes", MaxReferences, maxImportedBytes)
		}
		add(contextOf(target.Subject), c.References)
	}
	var imports []schema.Import
	var visit func([]Reference)
	visit = func(references []Reference) {
		for _, r := range references {
			if c, ok := byName[r.Name]; ok {
				delete(byName, r.Name)
				visit(c.References)
				imports = append(imports, schema.Import{Name: r.Name, Text: c.Text})
			}
		}
	}
	visit(references)
	return imports, nil
}

// Parse parses a content of a subject, with all that it refers to.
func (s *State) Parse(subject string, c Content) (*schema.Schema, error) {
	key := parsedKey{contextOf(subject), Content{Type: c.Type, Text: c.Text, References: c.References}.digest()}
	if parsed := s.parsed.get(key); parsed != nil {
		return parsed, nil
	}
	size := len(c.Text)
	imports, err := Imports(subject, c.References, func(ref VersionRef) (Content, error) {
		v := s.at(ref)
		switch {
		case v == nil:
			return Content{}, fmt.Errorf("it refers to version %d of subject '%s', which does not exist", ref.Version, ref.Subject)
		case v.schema.Type != c.Type:
			return Content{}, fmt.Errorf("it refers to subject '%s', which is %s", ref.Subject, v.schema.Format())
		}
		size += len(v.schema.Text)
		return v.schema.Content, nil
	})
	if err != nil {
		return nil, err
	}
	parsed, err := schema.Parse(c.Format(), c.Text, imports)
	if err == nil {
		s.parsed.put(key, parsed, size)
	}
	return parsed, err
}

// proposal is a content as a client sent it, parsed and in canonical form.
type proposal struct {
	Content
	parsed     *schema.Schema
	normalized bool
}

func (s *State) propose(subject string, c Content, normalize bool) (proposal, error) {
	p := proposal{normalized: normalize || s.configOf(subject)[normalizeKey] == true}
	err := s.fixReferences(subject, &c)
	if err == nil {
		p.Content = c.tidy()
		p.parsed, err = s.Parse(subject, p.Content)
	}
	if err == nil {
		if p.Text = p.parsed.Text; p.normalized {
			p.Content, err = normalizedContent(p.Content, p.parsed)
		}
	}
	if err != nil {
		return p, Errorf(InvalidSchema, "Invalid %.20s schema: %v", c.Format(), err)
	}
	return p, nil
}

// fixReferences checks the limits, and puts a number in place of each Latest.
func (s *State) fixReferences(subject string, c *Content) error {
	switch {
	case len(c.References) > MaxReferences:
		return fmt.Errorf("it has more than the limit of %d references", MaxReferences)
	case len(c.Metadata)+len(c.RuleSet) > maxMetadataBytes:
		return fmt.Errorf("its metadata and rules are larger than the limit of %d bytes", maxMetadataBytes)
	}
	c.References = slices.Clone(c.References)
	named := map[string]VersionRef{}
	for i, r := range c.References {
		if r.Name == "" || len(r.Name) > MaxSubjectBytes {
			return fmt.Errorf("a reference needs a name of 1 to %d bytes", MaxSubjectBytes)
		}
		target := r.target(contextOf(subject))
		if v := s.latest(target.Subject, false); v != nil && r.Version == Latest {
			target.Version, c.References[i].Version = v.Version, v.Version
		}
		if other, ok := named[r.Name]; ok && other != target {
			return errors.New("two references have the name " + r.Name)
		}
		named[r.Name] = target
	}
	return nil
}

func normalizedContent(c Content, parsed *schema.Schema) (_ Content, err error) {
	c.References = slices.Compact(slices.SortedFunc(slices.Values(c.References), func(a, b Reference) int { return strings.Compare(a.Name, b.Name) }))
	c.Text, err = parsed.Normalized()
	return c, err
}

// spelling says how a stored schema is recognized when its text is not the one proposed.
type spelling struct {
	// foreign is set if the text is not canonical here, as when Confluent's registry wrote it.
	foreign bool
	// normalized is the normalDigest, or zero if the text does not parse.
	normalized digest
}

// normalDigest is the same for all spellings of a schema, whatever their metadata and rules.
func normalDigest(c Content, parsed *schema.Schema) (d digest, text string) {
	c, err := normalizedContent(Content{Type: c.Type, References: c.References}, parsed)
	if err != nil {
		return digest{}, ""
	}
	return c.digest(), c.Text
}

func (s *State) spellingOf(v *version) spelling {
	if known := v.schema.spelling.Load(); known != nil {
		return *known
	}
	parsed, err := s.Parse(v.Subject, v.schema.Content)
	if err != nil {
		return spelling{} // Not kept: what it refers to may yet be imported.
	}
	d, text := normalDigest(v.schema.Content, parsed)
	sp := spelling{foreign: v.schema.Text != parsed.Text && v.schema.Text != text, normalized: d}
	v.schema.spelling.Store(&sp)
	return sp
}

type parsedKey struct {
	context string
	digest  digest
}

// parsedCache keeps the schemas that were parsed last. It is emptied when full.
type parsedCache struct {
	mu      sync.Mutex
	schemas map[parsedKey]*schema.Schema
	bytes   int
}

func (c *parsedCache) get(key parsedKey) *schema.Schema {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.schemas[key]
}

func (c *parsedCache) put(key parsedKey, parsed *schema.Schema, size int) {
	const overhead = 1 << 10
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes += size + overhead; c.schemas == nil || c.bytes > cachedBytes {
		c.schemas, c.bytes = map[parsedKey]*schema.Schema{}, size+overhead
	}
	c.schemas[key] = parsed
}

func (c *parsedCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.schemas = nil
}
