package config

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/tidemark-log/tidemark/internal/base/textfile"
)

// ReadProperties reads a properties file that is not a node's, such as a
// client's, and resolves its providers.
func ReadProperties(path string) (map[string]string, error) {
	settings, err := readSettings(path)
	if err != nil {
		return nil, err
	}
	merged := lastWins(settings)
	resolver := newProviders(merged, os.Environ())
	values := make(map[string]string, len(merged))
	for name, s := range merged {
		if s.value, err = resolver.resolve(s); err != nil {
			return nil, err
		}
		if err := ambiguity(s); err != nil && !Sensitive(name) {
			return nil, s.errorf("%w", err)
		}
		values[name] = s.value
	}
	return values, nil
}

func lastWins(settings []setting) map[string]setting {
	merged := make(map[string]setting, len(settings))
	for _, s := range settings {
		merged[s.name] = s
	}
	return merged
}

func readSettings(path string) ([]setting, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parseProperties(path, text)
}

// parseProperties follows java.util.Properties. The libraries for the format
// give no line numbers, which every message here needs. Beyond Java, it trims
// every kind of space from both ends of a line, even after a continuing
// backslash.
func parseProperties(path, text string) ([]setting, error) {
	if strings.ContainsRune(text, 0) {
		return nil, fmt.Errorf("%s is not a text file: give a file of key=value lines, saved as UTF-8", path)
	}
	var settings []setting
	lines := strings.Split(text, "\n")
	afterSecret := false
	for i := 0; i < len(lines); i++ {
		origin := fmt.Sprintf("%s:%d", path, i+1)
		if line := trimLine(lines[i]); line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		line, used := joinLines(lines[i:])
		i += used - 1
		s, err := parseLine(line, origin)
		if err != nil {
			return nil, err
		}
		if line != "" {
			s.followSecret = afterSecret
			afterSecret = Sensitive(s.name) || afterSecret && !looksLikeKey(s.name)
			settings = append(settings, s)
		}
	}
	return settings, nil
}

func blank(r rune) bool { return unicode.IsSpace(r) || r == '\u200B' }

func trimLine(line string) string { return strings.TrimFunc(line, blank) }

// joinLines returns the logical line that starts at lines[0], and how many
// lines it took.
func joinLines(lines []string) (string, int) {
	var joined strings.Builder
	for i, line := range lines {
		line = trimLine(line)
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 0 {
			return joined.String() + line, i + 1
		}
		joined.WriteString(line[:len(line)-1])
	}
	return joined.String(), len(lines)
}

func parseLine(line, origin string) (setting, error) {
	end, escaped := len(line), false
	for i, r := range line {
		if !escaped && (r == '=' || r == ':' || blank(r)) {
			end = i
			break
		}
		escaped = !escaped && r == '\\'
	}
	raw := strings.TrimLeftFunc(line[end:], blank)
	if raw != "" && (raw[0] == '=' || raw[0] == ':') {
		raw = raw[1:]
	}
	name, _, nameErr := unescape(line[:end])
	value, stray, valueErr := unescape(strings.TrimLeftFunc(raw, blank))
	if nameErr != nil || valueErr != nil {
		return setting{}, fmt.Errorf(`%s: \u must be followed by four hexadecimal digits: write \\ for a backslash, or / in a path`, origin)
	}
	s := newSetting(name, value, origin)
	if err := textfile.Check(line); err != nil {
		return setting{}, s.errorf("%w", err)
	}
	s.strayEscape = stray
	s.comment = strings.Contains(raw, " #") || strings.Contains(raw, "\t#")
	return s, nil
}

var errTrailingComment = errors.New(`a comment cannot follow a value: move it to a line of its own, or write \# if it belongs to the value`)

// unescape also reports whether it dropped a backslash before a letter or a
// digit, which is seldom what the writer meant.
func unescape(text string) (plain string, stray bool, err error) {
	var units []uint16 // Java's \u escapes are UTF-16, in which two may make one character.
	for runes := []rune(text); len(runes) > 0; runes = runes[1:] {
		r := runes[0]
		if r == '\\' && len(runes) > 1 {
			runes = runes[1:]
			r = runes[0]
			if r == 'u' {
				unit, err := strconv.ParseUint(string(runes[1:min(5, len(runes))]), 16, 16)
				if err != nil || len(runes) < 5 {
					return "", false, strconv.ErrSyntax
				}
				units, runes = append(units, uint16(unit)), runes[4:]
				continue
			}
			if i := strings.IndexRune("tnrf", r); i >= 0 {
				r = rune("\t\n\r\f"[i])
			}
			stray = stray || unicode.IsLetter(r) || unicode.IsDigit(r)
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), stray, nil
}

// looksLikeKey tells a key from a stray piece of a value.
func looksLikeKey(name string) bool {
	return strings.Contains(name, ".") && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLower(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
	})
}
