package config

import (
	"path/filepath"
	"slices"
)

// Cordons reports whether a value of cordoned.log.dirs covers a directory (KIP-1066).
// A trailing slash makes no difference.
func Cordons(cordoned []string, dir string) bool {
	return slices.ContainsFunc(cordoned, func(c string) bool { return c == "*" || filepath.Clean(c) == filepath.Clean(dir) })
}
