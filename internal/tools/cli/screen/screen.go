// Package screen writes a command's output. Whatever it is given to print stays
// text: a topic, client id or record cannot move the cursor or forge a line.
// Colour and redrawing happen only on a terminal.
//
// A Screen is for one goroutine at a time.
package screen

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Screen is standard output or standard error.
type Screen struct {
	w        io.Writer
	terminal bool
	styled   bool
	err      error
}

// New returns a Screen on w. It uses escape sequences if styled is set and w is
// a terminal.
func New(w io.Writer, styled bool) *Screen {
	terminal := IsTerminal(w)
	return &Screen{w: w, terminal: terminal, styled: styled && terminal}
}

// IsTerminal reports whether stream is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Terminal reports whether a person is likely to be watching.
func (s *Screen) Terminal() bool { return s.terminal }

// Err returns the first error that a write met.
func (s *Screen) Err() error { return s.err }

func (s *Screen) write(text string) {
	if s.err == nil {
		_, s.err = io.WriteString(s.w, text)
	}
}

// Printf is fmt.Printf, except that it passes its arguments through Clean.
func (s *Screen) Printf(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = cleaned{arg}
	}
	s.write(fmt.Sprintf(format, safe...))
}

// cleaned formats a value as usual, and cleans the outcome.
type cleaned struct{ value any }

func (c cleaned) Format(f fmt.State, verb rune) {
	styled, ok := c.value.(Styled)
	if ok {
		c.value = styled.text
	}
	_, _ = io.WriteString(f, styled.wrap(Clean(fmt.Sprintf(fmt.FormatString(f, verb), c.value))))
}

// Clean escapes the characters that a terminal would act on, line breaks and
// tabs among them, and bytes that are not UTF-8.
func Clean(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, isControl) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		piece := text[:size]
		if isControl(r) || r == utf8.RuneError && size == 1 {
			piece = strings.Trim(strconv.QuoteToASCII(piece), `"`)
		}
		out.WriteString(piece)
		text = text[size:]
	}
	return out.String()
}

func isControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// JSON prints value on one line or, on a terminal, indented.
func (s *Screen) JSON(value any) {
	indent := ""
	if s.terminal {
		indent = "  "
	}
	text, err := EncodeJSON(value, indent)
	if s.err == nil {
		s.err = err
	}
	s.write(text)
}

// EncodeJSON returns value and a line break. It also escapes the control
// characters that encoding/json lets through.
func EncodeJSON(value any, indent string) (string, error) {
	var plain, out strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	for _, r := range plain.String() {
		if r > unicode.MaxASCII-1 && isControl(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String(), nil
}
