package config

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"unicode"
)

// setting is one key and value, with where it was written.
type setting struct {
	name    string
	value   string // with providers resolved
	written string // as the user wrote it
	origin  string // such as "server.properties:12"; empty for a value from code

	comment      bool // the value seems to end in a comment
	strayEscape  bool // a backslash in it was dropped, as in a Windows path
	followSecret bool // the line before holds a secret, which this may be the rest of
}

func newSetting(name, value, origin string) setting {
	value = strings.TrimSpace(value)
	return setting{name: strings.TrimSpace(name), value: value, written: value, origin: origin}
}

func (s setting) where() string {
	if s.origin == "" {
		return ""
	}
	return s.origin + ": "
}

// errorf returns an error that names the place, the key and the value.
func (s setting) errorf(format string, args ...any) error {
	value := printable(HideURLSecrets(s.written))
	if Sensitive(s.name) {
		value = "[hidden]"
	}
	return fmt.Errorf("%s%s=%s: %w", s.where(), printable(s.name), value, fmt.Errorf(format, args...))
}

// Notice is something about a configuration that its owner should hear once.
type Notice struct {
	Level   slog.Level // slog.LevelInfo or slog.LevelWarn
	Message string
}

// printable makes a user's text fit for one line of a message.
func printable(text string) string {
	const longest = 300
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "..."
	}
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}
