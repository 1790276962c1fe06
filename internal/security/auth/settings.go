package auth

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Settings is the text of Kafka's ssl.* and sasl.* keys, as one listener or one
// client sees them. config.Settings is one.
type Settings interface {
	// Lookup returns a key's value, and whether it is set at all.
	Lookup(key string) (string, bool)
	// Errorf returns an error about a key, without its value if that is secret.
	Errorf(key, format string, args ...any) error
}

// Properties are Settings that stand alone, such as those of a client's file.
type Properties struct {
	// Prefix is what errors put before a key, such as "client.properties: ".
	Prefix string
	Values map[string]string
}

// Lookup implements Settings.
func (p Properties) Lookup(key string) (string, bool) {
	value, ok := p.Values[key]
	return value, ok
}

// Errorf implements Settings.
func (p Properties) Errorf(key, format string, args ...any) error {
	return fmt.Errorf("%s%s: %w", p.Prefix, key, fmt.Errorf(format, args...))
}

func get(s Settings, key string) string {
	value, _ := s.Lookup(key)
	return strings.TrimSpace(value)
}

// duration reads a number that package config has already checked.
func duration(s Settings, key string, unit, fallback time.Duration) time.Duration {
	n, err := strconv.ParseInt(get(s, key), 10, 64)
	if err != nil {
		return fallback
	}
	const century = 100 * 365 * 24 * time.Hour
	return min(time.Duration(n), century/unit) * unit
}
