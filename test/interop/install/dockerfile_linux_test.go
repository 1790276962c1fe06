//go:build dist

package install

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// image is a file system, and how to start a process in it.
type image struct {
	Root, User                    string
	Env, Volumes, Entrypoint, Cmd []string
}

// stage is a stage of a build. In one that is not from scratch, this machine
// stands in for the base image, and Root holds only the working directory.
type stage struct {
	image
	scratch bool
	workdir string
}

// builder follows a Dockerfile, and fails on any instruction that it does not know.
type builder struct {
	t      *testing.T
	dir    string
	stages map[string]*stage
	*stage
}

func buildImage(t *testing.T, dir string) image {
	b := builder{t: t, dir: dir, stages: map[string]*stage{}}
	for line := range strings.Lines(strings.ReplaceAll(read(t, checkout(t, "deploy", "Dockerfile")), "\\\n", "")) {
		if instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " "); instruction != "" && instruction[0] != '#' {
			b.follow(instruction, rest)
		}
	}
	return b.image
}

func (b *builder) follow(instruction, rest string) {
	flags, args := map[string]string{}, strings.Fields(rest)
	for ; strings.HasPrefix(args[0], "--"); args = args[1:] {
		name, value, _ := strings.Cut(args[0], "=")
		flags[name] = value
	}
	switch instruction {
	case "FROM":
		b.stage = &stage{image: image{Root: filepath.Join(b.dir, fmt.Sprint("stage-", len(b.stages)))}, scratch: args[0] == "scratch"}
		b.stages[args[len(args)-1]] = b.stage
		testkit.Check(b.t, os.MkdirAll(b.Root, 0o755))
	case "WORKDIR":
		b.workdir = rest
		testkit.Check(b.t, os.MkdirAll(b.path("."), 0o755))
	case "ARG":
		for _, name := range args {
			b.Env = append(b.Env, name+"="+map[string]string{"TARGETOS": runtime.GOOS, "TARGETARCH": runtime.GOARCH}[name])
		}
	case "RUN":
		run(b.t, b.path("."), slices.Concat([]string{"env"}, b.Env, []string{"sh", "-c", "umask 022; " + rest})...)
	case "COPY":
		for _, source := range args[:len(args)-1] {
			b.copy(flags["--from"], source, args[len(args)-1], flags["--chown"])
		}
	case "ENV":
		b.Env = append(b.Env, args...)
	case "USER":
		b.User = rest
	case "VOLUME":
		b.Volumes = append(b.Volumes, args...)
	case "ENTRYPOINT":
		testkit.Check(b.t, json.Unmarshal([]byte(rest), &b.Entrypoint))
	case "CMD":
		testkit.Check(b.t, json.Unmarshal([]byte(rest), &b.Cmd))
	case "EXPOSE":
	default:
		b.t.Fatalf("this test cannot follow %s", instruction)
	}
}

// path returns where a path of the stage is on this machine.
func (s *stage) path(name string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(s.workdir, name)
	}
	if s.scratch || strings.HasPrefix(name+"/", s.workdir+"/") {
		return filepath.Join(s.Root, name)
	}
	return name
}

// copy puts a file, or what a directory holds, into the directory target.
func (b *builder) copy(from, source, target, owner string) {
	if target = b.path(target); !strings.HasPrefix(target, b.Root) {
		b.t.Fatalf("a build stage may write only to its working directory, not to %s", target)
	}
	testkit.Check(b.t, os.MkdirAll(target, 0o755))
	pack := []string{"tar", "-c", "-f", filepath.Join(b.dir, "layer.tar"), "--numeric-owner", "--owner=0", "--group=0"}
	if user, group, ok := strings.Cut(owner, ":"); ok {
		pack = append(pack, "--owner="+user, "--group="+group)
	}
	if from == "" {
		source = checkout(b.t, source)
		pack = append(pack, "--anchored", "--exclude-from", checkout(b.t, "deploy", "Dockerfile.dockerignore"))
	} else {
		source = b.stages[from].path(source)
	}
	dir, names := filepath.Dir(source), []string{filepath.Base(source)}
	if entries, err := os.ReadDir(source); err == nil {
		dir, names = source, nil
		for _, e := range entries {
			names = append(names, e.Name())
		}
	}
	run(b.t, dir, append(pack, names...)...)
	run(b.t, target, "tar", "-x", "-p", "--numeric-owner", "-f", filepath.Join(b.dir, "layer.tar"))
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testkit.Check(t, err)
	return string(text)
}
