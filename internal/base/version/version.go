// Package version names the build. It holds no state.
package version

import "runtime/debug"

// String returns the module's version and the commit it was built from, as far
// as they are known.
func String() string {
	release, revision, changed := "devel", "", ""
	if info, ok := debug.ReadBuildInfo(); ok {
		if v := info.Main.Version; v != "" && v != "(devel)" {
			release = v
		}
		for _, s := range info.Settings {
			switch {
			case s.Key == "vcs.revision":
				revision = s.Value
			case s.Key == "vcs.modified" && s.Value == "true":
				changed = ", with local changes"
			}
		}
	}
	if revision == "" {
		return release
	}
	return release + " (commit " + revision + changed + ")"
}
