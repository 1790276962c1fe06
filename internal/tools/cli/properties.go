package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
)

// properties reads typed values from key=value settings, and gathers what is
// wrong with them.
type properties struct {
	values map[string]string
	asked  []string
	errs   []error
}

// readProperties reads a file, if one is named, and then the pairs of a flag.
func readProperties(file, flag string, pairs []string) (*properties, error) {
	values := make(map[string]string)
	if file != "" {
		var err error
		if values, err = config.ReadProperties(file); err != nil {
			return nil, err
		}
	}
	return &properties{values: values}, parsePairs(values, flag, pairs)
}

func (p *properties) text(name, fallback string) string {
	p.asked = append(p.asked, name)
	if value, ok := p.values[name]; ok {
		return value
	}
	return fallback
}

// choice returns one of the choices, of which the first is the default.
func (p *properties) choice(name string, choices ...string) string {
	value := strings.ToLower(strings.TrimSpace(p.text(name, choices[0])))
	if !slices.Contains(choices, value) {
		p.errs = append(p.errs, usagef("%s=%s: write one of %s", name, value, strings.Join(choices, ", ")))
	}
	return value
}

func (p *properties) flag(name string, fallback bool) bool {
	return p.choice(name, strconv.FormatBool(fallback), strconv.FormatBool(!fallback)) == "true"
}

func (p *properties) number(name string, fallback int32) int32 {
	text := p.text(name, fmt.Sprint(fallback))
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		p.errs = append(p.errs, usagef("%s=%s: write a whole number", name, text))
	}
	return int32(n)
}

func (p *properties) millis(name string, fallback time.Duration) time.Duration {
	return time.Duration(p.number(name, int32(fallback.Milliseconds()))) * time.Millisecond
}

func (p *properties) err() error { return errors.Join(p.errs...) }

// strictErr also refuses keys that nothing asked for.
func (p *properties) strictErr(flag string) error {
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		if !slices.Contains(p.asked, name) {
			p.errs = append(p.errs, usagef("%s does not know %s; it takes %s", flag, name, strings.Join(p.asked, ", ")))
		}
	}
	return p.err()
}

// warnUnused names the --command-property keys that have no effect. A file's
// are ignored, since several programs share such a file.
func (c *connection) warnUnused(p *properties) {
	for _, pair := range c.properties {
		name, _, _ := strings.Cut(pair, "=")
		family, _, _ := strings.Cut(name, ".")
		known := slices.Concat(p.asked, []string{"bootstrap.servers", "client.id", "request.timeout.ms", "security.protocol"})
		if !slices.Contains(known, name) && family != "ssl" && family != "sasl" {
			c.app.warn("%s has no effect here.", name)
		}
	}
}
