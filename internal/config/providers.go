package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/textfile"
)

// reference matches ${provider:key} and ${provider:path:key}.
var reference = regexp.MustCompile(`\$\{([^}:]*):([^}]*)\}`)

const providersKey = "config.providers"

// providers resolves references as Kafka's three built-in config providers do
// (KIP-297, KIP-421). They also answer to the names file, env and directory
// without being declared.
type providers struct {
	classes   map[string]string // by the name that references use
	variables map[string]string
}

func newProviders(settings map[string]setting, environ []string) providers {
	p := providers{
		classes:   map[string]string{"file": "FileConfigProvider", "env": "EnvVarConfigProvider", "directory": "DirectoryConfigProvider"},
		variables: environmentMap(environ),
	}
	for _, name := range SplitList(settings[providersKey].value) {
		if class, ok := settings[providersKey+"."+name+".class"]; ok {
			p.classes[name] = strings.TrimPrefix(class.value, "org.apache.kafka.common.config.provider.")
		}
	}
	return p
}

// resolve returns the value of s with its references replaced. Text that names
// no provider stays as it is, since a password may look like a reference.
func (p providers) resolve(s setting) (string, error) {
	var failure error
	value := reference.ReplaceAllStringFunc(s.value, func(whole string) string {
		match := reference.FindStringSubmatch(whole)
		class, ok := p.classes[match[1]]
		if !ok {
			return whole
		}
		text, err := p.fetch(class, match[2])
		if err != nil && failure == nil {
			failure = s.errorf("%w", err)
		}
		return text
	})
	return strings.TrimSpace(value), failure
}

func (p providers) fetch(class, target string) (string, error) {
	colon := strings.LastIndex(target, ":")
	path, name := target[:max(colon, 0)], target[colon+1:]
	switch {
	case class == "EnvVarConfigProvider":
		text, ok := p.variables[target]
		if !ok {
			return "", fmt.Errorf("set the environment variable %s", printable(target))
		}
		return text, nil
	case class != "FileConfigProvider" && class != "DirectoryConfigProvider":
		return "", fmt.Errorf("use the file, env or directory provider: Tidemark cannot load the Java class %s", printable(class))
	case path == "":
		return "", errors.New("write the reference as ${file:/path/to/file:key} or ${directory:/path:file}")
	case class == "DirectoryConfigProvider":
		text, err := textfile.Read(filepath.Join(path, name))
		return strings.TrimSpace(text), cmp.Or(err, textfile.Check(text))
	}
	settings, err := readSettings(path)
	if err != nil {
		return "", err
	}
	s, ok := lastWins(settings)[name]
	if !ok {
		return "", fmt.Errorf("add the key %s to %s", printable(name), printable(path))
	}
	return s.value, nil
}
