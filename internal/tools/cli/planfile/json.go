package planfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/textfile"
)

// listReader walks a JSON object of a version and one list, keeping count of lines.
type listReader struct {
	text    string
	decoder *json.Decoder
	line    int
	counted int // the bytes whose lines are in line
}

// readList calls visit with each entry of the file's list, and its line.
func readList(path, list string, visit func(entry, int) error) error {
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	text = strings.ReplaceAll(text, "\u00a0", " ") // Web pages indent with it.
	r := &listReader{text: text, decoder: json.NewDecoder(strings.NewReader(text)), line: 1}
	if err = r.checkSyntax(); err == nil {
		err = r.object(list, visit)
	}
	if err != nil {
		return fmt.Errorf("%s:%d: %w", path, r.line, err)
	}
	return nil
}

// advance moves the count of lines to the first token at or after offset.
func (r *listReader) advance(offset int64) {
	end := len(r.text) - len(strings.TrimLeft(r.text[offset:], ", \t\n"))
	r.line += strings.Count(r.text[r.counted:end], "\n")
	r.counted = end
}

func (r *listReader) checkSyntax() error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(r.text), new(json.RawMessage)))
	if !ok {
		return nil
	}
	r.line += strings.Count(r.text[:max(syntax.Offset-1, 0)], "\n")
	return fmt.Errorf("this is not JSON (%w): the file must hold one object, with plain double quotes, no comments and no comma after a last item", syntax)
}

func (r *listReader) object(list string, visit func(entry, int) error) error {
	shape := fmt.Errorf(`write the file as {"version":1,"%s":[{"topic":...}]}`, list)
	if token, _ := r.decoder.Token(); token != json.Delim('{') {
		return shape
	}
	entries := 0
	for r.decoder.More() {
		r.advance(r.decoder.InputOffset())
		token, _ := r.decoder.Token() // The syntax has been checked.
		switch name := strings.ToLower(fmt.Sprint(token)); name {
		case "version":
			var version json.Number
			if err := r.decoder.Decode(&version); err != nil || version != "1" {
				return errors.New(`write "version":1, the only one that is known`)
			}
		case list:
			if token, _ := r.decoder.Token(); token != json.Delim('[') {
				return shape
			}
			n, err := r.entries(visit)
			if entries += n; err != nil {
				return err
			}
		default:
			_ = r.decoder.Decode(new(json.RawMessage))
		}
	}
	if entries == 0 {
		return fmt.Errorf("the file lists no %s: %w", list, shape)
	}
	return nil
}

func (r *listReader) entries(visit func(entry, int) error) (n int, err error) {
	for ; r.decoder.More(); n++ {
		r.advance(r.decoder.InputOffset())
		var raw json.RawMessage
		if err := r.decoder.Decode(&raw); err != nil {
			return n, err
		}
		if err := textfile.Check(string(raw)); err != nil {
			return n, err
		}
		var e entry
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(raw, &e)); ok {
			return n, fmt.Errorf(`%s holds a %s: write entries as {"topic":"orders","partition":0,"replicas":[1,2,3]}, with whole numbers and no quotes around them`,
				describeField(mismatch.Field), mismatch.Value)
		}
		if err := checkKeys(raw); err != nil {
			return n, err
		}
		if err := visit(e, r.line); err != nil {
			return n, err
		}
	}
	_, err = r.decoder.Token()
	return n, err
}

func describeField(name string) string {
	if name == "" {
		return "the list"
	}
	return `"` + name + `"`
}

// checkKeys refuses an entry that gives a key twice, as happens when the braces
// between two entries are lost. The decoder would keep only the second.
func checkKeys(raw json.RawMessage) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	seen := make(map[string]bool)
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		token, _ := decoder.Token()
		name := strings.ToLower(fmt.Sprint(token))
		if seen[name] {
			return fmt.Errorf("this entry has %q twice: keep one, or make it two entries", name)
		}
		seen[name] = true
		err = decoder.Decode(new(json.RawMessage))
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
