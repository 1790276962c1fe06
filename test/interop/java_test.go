//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidemark-log/tidemark/internal/rig"
)

// javaCommand compiles a directory's Client.java, with every warning an error,
// and returns the command that runs it.
func javaCommand(t *testing.T, dir string, pom ...string) []string {
	ctx, file := t.Context(), source(t, dir, "Client.java")
	jars, err := rig.Jars(ctx, pom...)
	rig.Check(t, err)
	classes, err := rig.Cached(ctx, "classes-"+filepath.Base(filepath.Dir(jars)), []string{file}, func(out string) error {
		return rig.Quietly(exec.CommandContext(ctx, "javac", "-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp", jars, "-d", out, file))
	})
	rig.Check(t, err)
	return slices.Concat([]string{"java", "-cp", classes + string(os.PathListSeparator) + jars}, rig.ShortLivedJVM(), []string{"Client"})
}
