// Package manifest exports a cluster's topics, settings and ACLs as files, and plans the
// changes that make a cluster agree with such a file. It holds no state.
package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/textfile"
)

// Write prints a manifest with a value on each line, which suits version control.
func Write(w io.Writer, manifest any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(manifest)
}

// Read fills a manifest from a file. It refuses whatever it would have to ignore.
func Read(path string, manifest any) error {
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	if err := decode(text, manifest); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func decode(text string, manifest any) error {
	if err := textfile.Check(text); err != nil {
		return err
	}
	at := func(offset int64, err error) error {
		return fmt.Errorf("line %d: %w", 1+strings.Count(text[:min(offset, int64(len(text)))], "\n"), err)
	}
	if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		return at(bad.Offset, fmt.Errorf("this is not JSON, which has no comments and no comma after a last item: %w", bad))
	}
	tokens := json.NewDecoder(strings.NewReader(text))
	if err := checkKeys(tokens); err != nil {
		return at(tokens.InputOffset(), err)
	}
	strict := json.NewDecoder(strings.NewReader(text))
	strict.DisallowUnknownFields()
	err := strict.Decode(manifest)
	if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return at(bad.Offset, fmt.Errorf("%q cannot be a JSON %s: write it as --export does", bad.Field, bad.Value))
	} else if err != nil {
		return fmt.Errorf("%s: write it as this command's --export does", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// checkKeys reads one value of valid JSON, and refuses a key that is given twice, as after a merge.
func checkKeys(tokens *json.Decoder) error {
	first, err := tokens.Token()
	if _, nested := first.(json.Delim); err != nil || !nested {
		return err
	}
	for seen := map[string]bool{}; tokens.More(); {
		if first == json.Delim('{') {
			token, _ := tokens.Token() // The syntax was checked.
			key := strings.ToLower(fmt.Sprint(token))
			if seen[key] {
				return fmt.Errorf("%q is given twice: keep one", token)
			}
			seen[key] = true
		}
		if err := checkKeys(tokens); err != nil {
			return err
		}
	}
	_, err = tokens.Token()
	return err
}

// Settings are values by key. Nil stands for a secret, which is left as it is.
type Settings map[string]*Value

// Value is a setting's text. A file may leave the quotes off a number or a boolean.
type Value string

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		return json.Unmarshal(data, (*string)(v))
	case '[', '{':
		return errors.New(`a setting's value is text, and a list is "a,b"`)
	}
	*v = Value(data)
	return nil
}
