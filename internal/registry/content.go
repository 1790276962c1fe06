package registry

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidemark-log/tidemark/internal/registry/schema"
)

// Reference says which version a schema means by a name.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

// Content is what an id stands for. Metadata and rules are kept for clients,
// which act on them.
type Content struct {
	// Type is empty for Avro.
	Type       schema.Type     `json:"schemaType,omitempty"`
	References []Reference     `json:"references,omitempty"`
	Metadata   json.RawMessage `json:"metadata,omitempty"`
	RuleSet    json.RawMessage `json:"ruleSet,omitempty"`
	Text       string          `json:"schema"`
}

// Format returns the schema's language.
func (c Content) Format() schema.Type { return cmp.Or(c.Type, schema.Avro) }

// Pretty returns the text laid out for people, with a final line break.
func (c Content) Pretty() string {
	const maxBytes = 32 << 20 // Indenting can multiply a text's size by its depth.
	depth, deepest := 0, 0
	for _, char := range []byte(c.Text) {
		switch char {
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth = max(depth-1, 0)
		}
	}
	var indented bytes.Buffer
	if c.Type != schema.Protobuf && deepest*len(c.Text) <= maxBytes && json.Indent(&indented, []byte(c.Text), "", "  ") == nil {
		return indented.String() + "\n"
	}
	return strings.TrimSuffix(c.Text, "\n") + "\n"
}

// tidy gives all but the text one spelling.
func (c Content) tidy() Content {
	if c.Type == schema.Avro {
		c.Type = ""
	}
	c.Metadata, c.RuleSet = tidyJSON(c.Metadata), tidyJSON(c.RuleSet)
	return c
}

// tidyJSON sorts keys, and drops members that are null or empty, which some
// clients send and others leave out. It returns nil for null.
func tidyJSON(raw json.RawMessage) json.RawMessage {
	if raw == nil {
		return nil
	}
	var value any
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	if d.Decode(&value) != nil || value == nil {
		return nil
	}
	prune(value)
	return marshal(value)
}

func prune(value any) (empty bool) {
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			if prune(member) {
				delete(v, key)
			}
		}
		return len(v) == 0
	case []any:
		for _, element := range v {
			prune(element)
		}
		return len(v) == 0
	default:
		return value == nil
	}
}

// marshal is for values that are known to have a JSON form.
func marshal(value any) []byte {
	var out bytes.Buffer
	e := json.NewEncoder(&out)
	e.SetEscapeHTML(false)
	_ = e.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// digest identifies a content. It is stored, and GUIDs come from it, so it must never change.
type digest [sha256.Size]byte

func (c Content) digest() (d digest) {
	h := sha256.New()
	for _, part := range []string{string(c.Format()), c.Text, string(c.Metadata), string(c.RuleSet)} {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	for _, r := range c.References {
		fmt.Fprintf(h, "%d:%s%d:%s%d:", len(r.Name), r.Name, len(r.Subject), r.Subject, r.Version)
	}
	h.Sum(d[:0])
	return d
}

// properties returns the properties in the metadata.
func (c Content) properties() map[string]string {
	var metadata struct{ Properties map[string]string }
	_ = json.Unmarshal(c.Metadata, &metadata) // Those that are not strings count as absent.
	return metadata.Properties
}

// GUID names a content in every context, as records' headers may.
type GUID [16]byte

// MarshalText writes a GUID as a UUID.
func (g GUID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

func (g GUID) String() string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
}

// UnmarshalText is the inverse of MarshalText.
func (g *GUID) UnmarshalText(text []byte) error {
	var raw []byte
	digits := bytes.ReplaceAll(text, []byte("-"), nil)
	if _, err := fmt.Sscanf(string(digits), "%x", &raw); err != nil || len(digits) != 2*len(g) || len(raw) != len(g) {
		return fmt.Errorf("%.40q is not a UUID", text)
	}
	*g = GUID(raw)
	return nil
}

// Entry is one version of a subject.
type Entry struct {
	Subject string `json:"subject"`
	Version int32  `json:"version"`
	ID      int32  `json:"id"`
	GUID    GUID   `json:"guid"`
	Content
	Deleted bool `json:"deleted,omitempty"`
}
