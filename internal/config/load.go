package config

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Load reads a node's configuration. The KAFKA_* variables in environ override
// the file, and overrides, each "key=value", override both. An empty path
// stands for an empty file. The error lists every wrong setting, one a line.
func Load(path string, overrides, environ []string) (*Node, []Notice, error) {
	return loadUnder(os.DirFS("/"), path, overrides, environ)
}

// loadUnder is Load with the file system in which to look for a container's volumes.
func loadUnder(root fs.FS, path string, overrides, environ []string) (*Node, []Notice, error) {
	l := loader{image: findImage(root, environ)}
	if path == "" && l.image != nil {
		path = l.image.settingsFile()
	}
	variables, err := environmentSettings(environ, l.image != nil)
	if err != nil {
		return nil, nil, err
	}
	if path != "" {
		settings, err := readSettings(path)
		if err != nil {
			return nil, nil, err
		}
		if len(settings) == 0 && len(variables) == 0 {
			l.warnf("%s holds no settings: check that it was saved in full", path)
		}
		l.noteRepeats(settings)
		l.settings = settings
	}
	l.settings = append(l.settings, variables...)
	for i, override := range overrides {
		name, value, ok := strings.Cut(override, "=")
		if !ok {
			return nil, nil, fmt.Errorf("--override number %d has no value: write it as key=value", i+1)
		}
		l.settings = append(l.settings, newSetting(name, value, "--override"))
	}
	return l.load(environ, l.checkVolumes, l.noteContainerID, l.adoptFormat)
}

// FromMap is Load for settings that come from code. The environment overrides
// none of them, but they may refer to it.
func FromMap(settings map[string]string) (*Node, []Notice, error) {
	var l loader
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		l.settings = append(l.settings, newSetting(name, settings[name], ""))
	}
	return l.load(os.Environ())
}

// loader builds one Node, and gathers what there is to say about it.
type loader struct {
	draft
	image    *image             // nil outside the container image
	settings []setting          // a later one overrides an earlier
	written  map[string]setting // the winners, known or not
	notices  []Notice
	errs     []error
}

func (l *loader) load(environ []string, last ...func()) (*Node, []Notice, error) {
	l.Node = &Node{layers: layers{static: make(map[string]setting)}}
	l.written = lastWins(l.settings)
	keys := newTable(&l.draft)
	for _, k := range keys {
		if k.def != "" {
			l.check(k.field.parse(k.def))
		}
	}
	l.applyAll(keys, newProviders(l.written, environ))
	// Each step relies on those before it, so one mistake gives one message.
	steps := []func(){
		l.chooseStore, l.identify, l.defaultImageListener, l.listenAsAdvertised, l.resolveListeners, l.resolveRoles, l.chooseVolume, l.resolveDirs, l.reconcile,
	}
	for _, step := range append(steps, last...) {
		if len(l.errs) == 0 {
			step()
		}
	}
	if len(l.errs) > 0 {
		return nil, l.notices, errors.Join(l.errs...)
	}
	l.topic = l.topicDefaults()
	return l.Node, l.notices, nil
}

func (l *loader) applyAll(keys table, resolver providers) {
	var inert []string
	for _, s := range l.settings {
		if l.written[s.name] != s || strings.HasPrefix(s.name, providersKey) {
			continue
		}
		k, known := keys.find(s.name)
		switch {
		case known:
			l.check(l.apply(k, s, resolver))
			if strings.HasSuffix(k.doc, noEffect) {
				inert = append(inert, s.name)
			}
		case withoutListener(s.name) == "max.connection.creation.rate":
			l.warnf("%s%s is not enforced: bound connections with max.connections and max.connections.per.ip", s.where(), printable(s.name))
		case ignored(s.name):
			inert = append(inert, printable(s.name))
		case meantFor(s.name) != "":
			// The value is left out, as it may be a secret.
			l.check(fmt.Errorf("%sunknown setting %s looks like %s, which it would be unsafe to ignore: correct it, or remove it",
				s.where(), printable(s.name), meantFor(s.name)))
		default:
			l.warnUnknown(keys, s)
		}
	}
	if len(inert) > 0 {
		l.notef(slog.LevelInfo, "these settings tune a JVM or a feature that Tidemark lacks, and have no effect: %s", strings.Join(inert, ", "))
	}
}

func (l *loader) apply(k key, s setting, resolver providers) (err error) {
	if s.value, err = resolver.resolve(s); err != nil {
		return err
	}
	if !k.sensitive() {
		if err := ambiguity(s); err != nil {
			return s.errorf("%w", err)
		}
	}
	if s.value == "" && k.def == "" && k.scope != perListener && k.name != AuthorizerKey {
		return nil // "key=" leaves an optional key unset.
	}
	if s.name != k.name {
		k = scratchTable()[k.name] // A listener's override must not fill the node's field.
	}
	if err := k.field.parse(s.value); err != nil {
		return s.errorf("%w", err)
	}
	if s.strayEscape && k.field.kind != kmsg.ConfigTypePassword {
		l.warnf("%v", s.errorf(`a backslash was dropped, as Java drops it; write \\ to keep one`))
	}
	l.layers.static[s.name] = s
	return nil
}

// assume sets a key that the user left out.
func (l *loader) assume(name, value, origin string) {
	l.written[name] = newSetting(name, value, origin)
	l.check(l.apply(newTable(&l.draft)[name], l.written[name], providers{}))
}

// ambiguity finds what Java would take as part of a value against the likely
// wish of its writer.
func ambiguity(s setting) error {
	const quotes = `"'“”‘’`
	switch {
	case s.comment:
		return errTrailingComment
	case utf8.RuneCountInString(s.value) > 1 && strings.TrimLeft(s.value, quotes) != s.value && strings.TrimRight(s.value, quotes) != s.value:
		return errors.New("remove the quotes, which would be part of the value")
	case strings.Contains(s.value, "${") && !strings.HasSuffix(s.name, ".rules"):
		return errors.New("write ${env:NAME} for an environment variable, or ${file:/path:key} for a value from another file")
	}
	return nil
}

func (l *loader) warnUnknown(keys table, s setting) {
	if s.followSecret && !looksLikeKey(s.name) {
		l.warnf("%sthis line is no setting and is ignored. If it continues the secret above it, end the line before with a backslash", s.where())
		return
	}
	hint := didYouMean(withoutListener(s.name), append(keys.names(), strings.Fields(tunableAtRunTime)...))
	if k, err := findTopicKey(topicKeys(new(Topic)), s.name); err == nil && len(k.from) > 0 {
		hint = ". It is a topic's key; the default for all topics is " + k.from[0].name
	} else if _, ok := keys[withoutListener(s.name)]; ok {
		hint = ". A listener cannot override it; remove the prefix"
	}
	l.warnf("%sunknown setting %s is ignored%s", s.where(), printable(s.name), hint)
}

func (l *loader) noteRepeats(settings []setting) {
	seen := make(map[string]setting)
	for _, s := range settings {
		if earlier, ok := seen[s.name]; ok && earlier.value != s.value && looksLikeKey(s.name) {
			l.warnf("%s%s is set again, and replaces its value at %s", s.where(), printable(s.name), earlier.origin)
		}
		seen[s.name] = s
	}
}

func (l *loader) isSet(name string) bool {
	_, ok := l.layers.static[name]
	return ok
}

func (l *loader) check(err error) {
	if err != nil {
		l.errs = append(l.errs, err)
	}
}

// failf records an error about the named key, whether it is set or not.
func (l *loader) failf(name, format string, args ...any) {
	if s, ok := l.written[name]; ok {
		l.check(s.errorf(format, args...))
		return
	}
	l.check(fmt.Errorf("%s is not set: %w", name, fmt.Errorf(format, args...)))
}

func (l *loader) warnf(format string, args ...any) { l.notef(slog.LevelWarn, format, args...) }

func (l *loader) notef(level slog.Level, format string, args ...any) {
	l.notices = append(l.notices, Notice{level, fmt.Sprintf(format, args...)})
}
