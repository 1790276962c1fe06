package screen

// Styled is text that Printf and Table show in colour.
type Styled struct {
	text string
	code string // of Select Graphic Rendition; empty for plain text
}

// String returns the text alone.
func (t Styled) String() string { return t.text }

func (t Styled) wrap(text string) string {
	if t.code == "" {
		return text
	}
	return "\x1b[" + t.code + "m" + text + "\x1b[0m"
}

func (s *Screen) style(code, text string) Styled {
	if !s.styled {
		code = ""
	}
	return Styled{text, code}
}

// Bold marks a heading.
func (s *Screen) Bold(text string) Styled { return s.style("1", text) }

// Good marks what is healthy.
func (s *Screen) Good(text string) Styled { return s.style("32", text) }

// Warn marks what needs attention.
func (s *Screen) Warn(text string) Styled { return s.style("33", text) }

// Bad marks what is broken.
func (s *Screen) Bad(text string) Styled { return s.style("1;31", text) }

// Clear empties a terminal for the next frame. Elsewhere it leaves a blank line.
func (s *Screen) Clear() {
	if s.styled {
		s.write("\x1b[H\x1b[2J")
	} else {
		s.write("\n")
	}
}
