//go:build interop

package interop

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// Clients in other languages are programs under clients/ that speak in lines.
// They are sent "CODEC VALUE..." and answer "acked" or "failed REASON". At any
// time they may say "read VALUE", or "release X.Y" for their guess at the broker.

// wantRelease is the newest release of Kafka that kafka-python knows.
const wantRelease = "4.3"

// spawn runs such a program until the test ends.
func (s *session) spawn(env []string, argv ...string) sendFunc {
	cmd := testkit.Command(s.t.Context(), argv...)
	cmd.Env = append(os.Environ(), env...)
	requests, err := cmd.StdinPipe()
	testkit.Check(s.t, err)
	stdout, err := cmd.StdoutPipe()
	testkit.Check(s.t, err)
	cmd.Stderr = s.t.Output()
	testkit.Check(s.t, cmd.Start())

	replies := make(chan string, 1)
	go func() {
		defer close(replies)
		s.listen(stdout, replies)
		s.noteBroken(errors.Join(errors.New("the client has ended"), cmd.Wait()))
	}()
	s.t.Cleanup(func() {
		for range replies { // The test's context has killed the program.
			continue
		}
	})
	return func(codec string, values []string) error {
		// A program that has ended shows as the end of its replies.
		_, _ = fmt.Fprintln(requests, codec, strings.Join(values, " "))
		select {
		case reply, ok := <-replies:
			if !ok {
				return testkit.Fatal(errors.New("the client has ended"))
			}
			if reply != "acked" {
				return errors.New(reply)
			}
			return nil
		case <-testkit.Context(s.t).Done():
			return testkit.Fatal(errors.New("the client's write never finished"))
		}
	}
}

func (s *session) listen(stdout io.Reader, replies chan<- string) {
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		switch word, rest, _ := strings.Cut(lines.Text(), " "); word {
		case "read":
			s.noteRead(rest)
		case "acked", "failed":
			replies <- lines.Text()
		case "release":
			if rest != wantRelease {
				s.t.Errorf("the client takes the broker for release %s, not %s", rest, wantRelease)
			}
		default:
			s.t.Log(lines.Text())
		}
	}
}

func source(t *testing.T, parts ...string) string {
	path, err := testkit.Path(append([]string{"test", "interop", "clients"}, parts...)...)
	testkit.Check(t, err)
	return path
}

func javaClient(protocol string) func(*session) sendFunc {
	return func(s *session) sendFunc { return s.java("java", []string{"test", "kafka", "pom.xml"}, protocol) }
}

func java3Client(s *session) sendFunc {
	return s.java("java", []string{"test", "interop", "clients", "java", "pom.xml"}, "classic")
}

func springClient(s *session) sendFunc {
	return s.java("spring", []string{"test", "interop", "clients", "spring", "pom.xml"})
}

func (s *session) java(dir string, pom []string, args ...string) sendFunc {
	return s.spawn(nil, slices.Concat(javaCommand(s.t, dir, pom...), []string{s.Bootstrap(), topic}, args)...)
}

// javaCommand compiles a directory's Client.java, with every warning an error,
// and returns the command that runs it.
func javaCommand(t *testing.T, dir string, pom ...string) []string {
	ctx, file := t.Context(), source(t, dir, "Client.java")
	jars, err := testkit.Jars(ctx, pom...)
	testkit.Check(t, err)
	classes, err := testkit.Cached(ctx, "classes-"+filepath.Base(filepath.Dir(jars)), []string{file}, func(out string) error {
		return testkit.Quietly(exec.CommandContext(ctx, "javac", "-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp", jars, "-d", out, file))
	})
	testkit.Check(t, err)
	return slices.Concat([]string{"java", "-cp", classes + string(os.PathListSeparator) + jars}, testkit.ShortLivedJVM(), []string{"Client"})
}

// python returns an interpreter that has the pinned clients.
func python(t *testing.T) string {
	ctx, requirements := t.Context(), source(t, "python", "requirements.txt")
	env, err := testkit.Cached(ctx, "python", []string{requirements}, func(dir string) error {
		if err := testkit.Quietly(exec.CommandContext(ctx, "python3", "-m", "venv", dir)); err != nil {
			return err
		}
		return testkit.Quietly(exec.CommandContext(ctx, filepath.Join(dir, "bin", "pip"), "install", "-r", requirements))
	})
	testkit.Check(t, err)
	return filepath.Join(env, "bin", "python")
}

func pythonClient(script string, args ...string) func(*session) sendFunc {
	return func(s *session) sendFunc {
		return s.spawn(nil, append([]string{python(s.t), "-B", source(s.t, "python", script), s.Bootstrap(), topic}, args...)...)
	}
}

func nodeClient(s *session) sendFunc { return s.node(nil, "client.cjs", s.Bootstrap()) }

func (s *session) node(env []string, script, servers string) sendFunc {
	ctx, manifest := s.t.Context(), source(s.t, "node", "package.json")
	modules, err := testkit.Cached(ctx, "node", []string{manifest}, func(dir string) error {
		if err := testkit.Quietly(exec.CommandContext(ctx, "cp", manifest, dir)); err != nil {
			return err
		}
		return testkit.Quietly(exec.CommandContext(ctx, "npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit"))
	})
	testkit.Check(s.t, err)
	return s.spawn(append(env, "NODE_PATH="+filepath.Join(modules, "node_modules")), "node", source(s.t, "node", script), servers, topic)
}

// kcatClient keeps one kcat consuming, and runs another for each write.
func kcatClient(s *session) sendFunc {
	s.spawn(nil, "kcat", "-b", s.Bootstrap(), "-G", topic, "-q", "-u", "-E", "-f", `read %s\n`,
		"-X", "auto.offset.reset=earliest", "-X", "auto.commit.interval.ms=200", topic)
	return func(codec string, values []string) error {
		var input strings.Builder
		for _, value := range values {
			fmt.Fprintf(&input, "%s:%[1]s\n", value)
		}
		cmd := testkit.Command(testkit.Context(s.t), "kcat", "-b", s.Bootstrap(), "-P", "-t", topic, "-K:", "-X", "compression.codec="+codec)
		cmd.Stdin = strings.NewReader(input.String())
		return testkit.Quietly(cmd)
	}
}
