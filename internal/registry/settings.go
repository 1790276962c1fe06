package registry

import (
	"maps"
	"slices"
	"strings"
)

// Config holds the settings of a subject, a context or the registry, by their
// names in the REST API. A stored one may have names that mean nothing here.
type Config map[string]any

// The names in a Config.
const (
	LevelKey     = "compatibilityLevel"
	policyKey    = "compatibilityPolicy"
	groupKey     = "compatibilityGroup"
	normalizeKey = "normalize"
	aliasKey     = "alias"
)

const defaultLevel = "BACKWARD"

func (c Config) text(key string) string {
	s, _ := c[key].(string)
	return s
}

// Config returns a subject's or scope's own settings. With inherit, and for the
// registry as a whole, it returns those that are in effect.
func (s *State) Config(subject string, inherit bool) (Config, error) {
	if inherit || subject == "" {
		return s.configOf(subject), nil
	}
	if s.configs[subject] == nil {
		return nil, Errorf(ConfigNotFound, "Subject '%s' has no compatibility level of its own.", subject)
	}
	own := maps.Clone(s.configs[subject])
	own[LevelKey] = s.configOf(subject)[LevelKey]
	return own, nil
}

func (s *State) configOf(subject string) Config {
	c, scopes := Config{LevelKey: defaultLevel}, scopesOf(subject)
	for _, scope := range slices.Backward(scopes[:]) {
		maps.Copy(c, s.configs[scope])
	}
	return c
}

// Resolve returns the subject that a name is an alias of, or else the name.
func (s *State) Resolve(subject string) string {
	if alias := s.configs[subject].text(aliasKey); alias != "" && !IsScope(subject) {
		return Qualify(contextOf(subject), alias)
	}
	return subject
}

func (s *State) setConfig(c Command) (Result, []Record, error) {
	merged := Config{}
	maps.Copy(merged, s.configs[c.Subject])
	for _, key := range slices.Sorted(maps.Keys(c.Config)) {
		value, err := checkSetting(key, c.Config[key])
		if err != nil {
			return Result{}, nil, err
		}
		if value != nil {
			merged[key] = value
		}
	}
	result := Result{Config: maps.Clone(merged)}
	if c.Subject != "" {
		merged["subject"] = c.Subject
	}
	return result, []Record{{keyFor(keyConfig, c.Subject), marshal(merged)}}, s.checkWritable(c.Subject)
}

// checkSetting returns the value to store, or nil if there is none.
func checkSetting(key string, value any) (any, error) {
	text, isText := value.(string)
	oneOf := func(choices ...string) (any, error) {
		if text = strings.ToUpper(text); slices.Contains(choices, text) {
			return text, nil
		}
		return nil, Errorf(InvalidConfig, "The %s must be one of %s.", key, strings.Join(choices, ", "))
	}
	switch _, isFlag := value.(bool); {
	case prune(value):
		return nil, nil
	case key == LevelKey:
		return oneOf("NONE", "BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE")
	case key == policyKey:
		return oneOf("STRICT", "LENIENT")
	case key == normalizeKey && isFlag:
		return value, nil
	case (key == aliasKey || key == groupKey) && isText:
		return value, checkSubject(text)
	case value == false: // Some clients send every switch.
		return nil, nil
	default:
		return nil, Errorf(InvalidConfig, "The setting %.60q is not supported, or not with that value. There are compatibility, %s, %s, %s and %s.",
			key, policyKey, groupKey, normalizeKey, aliasKey)
	}
}

func (s *State) deleteConfig(c Command) (Result, []Record, error) {
	old, err := s.Config(c.Subject, false)
	if err != nil {
		return Result{}, nil, Errorf(SubjectNotFound, "Subject '%s' has no settings of its own.", c.Subject)
	}
	return Result{Config: old}, []Record{{Key: keyFor(keyConfig, c.Subject)}}, s.checkWritable(c.Subject)
}

// Mode says which changes a subject takes.
type Mode string

// The modes.
const (
	ReadWrite Mode = "READWRITE"
	ReadOnly  Mode = "READONLY"
	// ReadOnlyOverride, on the registry or a context, also holds for subjects with a mode of their own.
	ReadOnlyOverride Mode = "READONLY_OVERRIDE"
	// Import takes schemas with the ids and versions that they had elsewhere.
	Import Mode = "IMPORT"
)

// Canonical returns the mode that a client's spelling stands for.
func (m Mode) Canonical() Mode { return Mode(strings.ToUpper(string(m))) }

// Mode is as Config, for the mode.
func (s *State) Mode(subject string, inherit bool) (Mode, error) {
	if inherit || subject == "" {
		return s.modeOf(subject), nil
	}
	if mode, ok := s.modes[subject]; ok {
		return mode, nil
	}
	return "", Errorf(ModeNotFound, "Subject '%s' has no mode of its own.", subject)
}

func (s *State) modeOf(subject string) Mode {
	mode, scopes := ReadWrite, scopesOf(subject)
	for _, scope := range slices.Backward(scopes[:]) {
		if own, ok := s.modes[scope]; ok && mode != ReadOnlyOverride {
			mode = own
		}
	}
	return mode
}

func (s *State) checkWritable(subject string) error {
	if mode := s.modeOf(subject); mode != ReadWrite && mode != Import {
		return Errorf(NotPermitted, "Subject '%s' is in %s mode.", subject, mode)
	}
	return nil
}

func (s *State) setMode(c Command) (Result, []Record, error) {
	mode := c.Mode.Canonical()
	if !slices.Contains([]Mode{ReadWrite, ReadOnly, ReadOnlyOverride, Import}, mode) {
		return Result{}, nil, Errorf(InvalidMode, "The mode must be %s, %s, %s or %s.", ReadWrite, ReadOnly, ReadOnlyOverride, Import)
	}
	if mode == Import && !c.Force && s.modeOf(c.Subject) != Import && slices.ContainsFunc(s.subjectsIn(c.Subject), s.IsLive) {
		return Result{}, nil, Errorf(NotPermitted, "%s mode is for a registry, context or subject that has no schemas. Add force=true to import beside them.", Import)
	}
	return Result{Mode: mode}, []Record{{keyFor(keyMode, c.Subject), marshal(modeValue{c.Subject, mode})}}, nil
}

func (s *State) deleteMode(c Command) (Result, []Record, error) {
	old, err := s.Mode(c.Subject, false)
	if err != nil {
		return Result{}, nil, Errorf(SubjectNotFound, "Subject '%s' has no mode of its own.", c.Subject)
	}
	return Result{Mode: old}, []Record{{Key: keyFor(keyMode, c.Subject)}}, nil
}
