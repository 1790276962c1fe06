package auth

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/tidemark-log/tidemark/internal/base/textfile"
)

// loginModule is one entry of a JAAS configuration:
//
//	org.example.PlainLoginModule required name="value" other=word;
type loginModule struct {
	class   string
	options map[string]string
}

// is reports whether the class has the given name, in whatever package.
func (m loginModule) is(name string) bool {
	return m.class == name || strings.HasSuffix(m.class, "."+name)
}

// parseJAAS reads the value of sasl.jaas.config. Its errors give a position and
// never any text, which may be a password.
func parseJAAS(text string) ([]loginModule, error) {
	p := newJAASParser(text)
	modules := p.modules()
	if !p.atEnd() || len(modules) == 0 {
		p.fail("the name of a login module")
	}
	return modules, p.err
}

func readJAASFile(path string) (map[string][]loginModule, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("read the JAAS file: %w", err)
	}
	sections, err := parseJAASFile(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return sections, nil
}

// parseJAASFile reads sections of the form `Name { modules };`.
func parseJAASFile(text string) (map[string][]loginModule, error) {
	p, sections := newJAASParser(text), map[string][]loginModule{}
	for !p.atEnd() {
		name := p.value("the name of a section")
		p.expect('{', "'{'")
		sections[name] = p.modules()
		p.expect('}', "'}'")
		p.expect(';', "';' after '}'")
	}
	return sections, p.err
}

// jaasParser keeps the first error, and from then on is at the end.
type jaasParser struct {
	text []rune
	at   int
	err  error
}

func newJAASParser(text string) *jaasParser { return &jaasParser{text: []rune(text)} }

func (p *jaasParser) modules() []loginModule {
	var modules []loginModule
	for !p.atEnd() && p.text[p.at] != '}' {
		m := loginModule{class: p.value("the name of a login module"), options: map[string]string{}}
		const flags = "required, requisite, sufficient or optional"
		flag := strings.ToLower(p.value(flags))
		if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, flag) {
			p.fail(flags)
		}
		for !p.atEnd() && p.text[p.at] != ';' {
			name := p.value("an option's name, or ';'")
			p.expect('=', "'=' (put a value that holds spaces or punctuation in double quotes)")
			m.options[name] = p.value("a value in double quotes")
		}
		p.expect(';', "';' after the last option")
		modules = append(modules, m)
	}
	return modules
}

func (p *jaasParser) fail(wanted string) {
	if p.err == nil {
		before := p.text[:p.at]
		line, column := 1+strings.Count(string(before), "\n"), 1
		for i := len(before) - 1; i >= 0 && before[i] != '\n'; i-- {
			column++
		}
		p.err = fmt.Errorf("at line %d, character %d of the JAAS text, write %s", line, column, wanted)
	}
	p.at = len(p.text)
}

// atEnd skips spaces and comments, and reports whether nothing is left.
func (p *jaasParser) atEnd() bool {
	for p.at < len(p.text) {
		switch {
		case unicode.IsSpace(p.text[p.at]):
			p.at++
		case p.take("\\ "), p.take("\\\n"): // A value that was copied from a properties file keeps its line ends.
		case p.take("//"):
			p.skipPast("\n")
		case p.take("/*"):
			p.skipPast("*/")
		default:
			return false
		}
	}
	return true
}

func (p *jaasParser) take(s string) bool {
	end := p.at + len(s)
	if end > len(p.text) || string(p.text[p.at:end]) != s {
		return false
	}
	p.at = end
	return true
}

func (p *jaasParser) skipPast(s string) {
	for p.at < len(p.text) && !p.take(s) {
		p.at++
	}
}

func (p *jaasParser) expect(r rune, wanted string) {
	if p.atEnd() || !p.take(string(r)) {
		p.fail(wanted)
	}
}

// value reads a word or a quoted string.
func (p *jaasParser) value(wanted string) string {
	if !p.atEnd() && (p.text[p.at] == '"' || p.text[p.at] == '\'') {
		return p.quoted()
	}
	start := p.at
	for p.at < len(p.text) && inWord(p.text[p.at]) {
		p.at++
	}
	word := string(p.text[start:p.at])
	if word == "" {
		p.fail(wanted)
	}
	return word
}

func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(".-_$*", r)
}

func (p *jaasParser) quoted() string {
	quote := p.text[p.at]
	var value []rune
	for p.at++; p.at < len(p.text) && p.text[p.at] != '\n'; {
		r := p.text[p.at]
		p.at++
		if r == quote {
			if textfile.Check(string(value)) != nil {
				p.fail("valid text: save the file as UTF-8")
			}
			return string(value)
		}
		if r == '\\' && p.at < len(p.text) {
			r = p.escape()
		}
		value = append(value, r)
	}
	p.fail("the closing quote")
	return ""
}

// escape reads what follows a backslash, as Java's StreamTokenizer does.
func (p *jaasParser) escape() rune {
	r := p.text[p.at]
	p.at++
	if i := strings.IndexRune("abfnrtv", r); i >= 0 {
		return rune("\a\b\f\n\r\t\v"[i])
	}
	octal := func(r rune) bool { return r >= '0' && r <= '7' }
	if !octal(r) {
		return r
	}
	r -= '0'
	for digits := 1; digits < 3 && r < 0o40 && p.at < len(p.text) && octal(p.text[p.at]); digits++ {
		r = r<<3 | (p.text[p.at] - '0')
		p.at++
	}
	return r
}
