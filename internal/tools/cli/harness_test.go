package cli

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// testTimeout bounds every command. It allows for a busy machine.
const testTimeout = time.Minute

// shell runs command lines as a user would, with no terminal.
type shell struct {
	t       *testing.T
	environ []string
	stdin   string
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

// startCluster returns a shell whose commands reach a new cluster.
func startCluster(t *testing.T, config tidemarktest.Config) (shell, *tidemarktest.Cluster) {
	t.Helper()
	c := tidemarktest.Start(t, config)
	return shellAt(t, c.Addrs()...), c
}

func shellAt(t *testing.T, addrs ...string) shell {
	return shell{t: t, environ: []string{bootstrapVariable + "=" + strings.Join(addrs, ",")}}
}

// in returns the shell for use in a subtest.
func (s shell) in(t *testing.T) shell {
	s.t = t
	return s
}

// piping returns the shell with text on its standard input.
func (s shell) piping(text string) shell {
	s.stdin = text
	return s
}

// run runs `tidemark line more...`. The line is split at spaces, and more is not.
func (s shell) run(line string, more ...string) outcome { return s.start(line, more...).wait() }

// start is run in the background.
func (s shell) start(line string, more ...string) *job {
	return s.startAs("tidemark", line, more...)
}

func (s shell) startAs(program, line string, more ...string) *job {
	args := append(strings.Fields(program+" "+line), more...)
	ctx, cancel := context.WithTimeout(s.t.Context(), testTimeout)
	j := &job{t: s.t, line: strings.Join(args, " "), interrupt: cancel, done: make(chan struct{})}
	go func() {
		defer close(j.done)
		defer cancel()
		j.code = Run(ctx, Env{Args: args, Environ: s.environ, Stdin: strings.NewReader(s.stdin), Stdout: &j.stdout, Stderr: &j.stderr, Dial: s.dial})
	}()
	s.t.Cleanup(func() { <-j.done })
	return j
}

// until repeats a command until its output holds every one of wanted.
func (s shell) until(line string, wanted ...string) (o outcome) {
	s.t.Helper()
	await(s.t, func() bool {
		o = s.run(line)
		return lacking(o.stdout+o.stderr, wanted) == ""
	}, func() string { return o.String() + "\nwant " + strings.Join(wanted, " and ") })
	return o
}

// file writes a file that lasts as long as the test, and returns its path.
func (s shell) file(name, text string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// await waits for a condition, and fails with what explain says.
func await(t *testing.T, holds func() bool, explain func() string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if !holds() {
			return errors.New(explain())
		}
		return nil
	})
}

// job is a command that is running.
type job struct {
	t              *testing.T
	line           string
	interrupt      func() // as Ctrl-C would
	stdout, stderr testkit.Transcript
	code           int
	done           chan struct{}
}

func (j *job) wait() outcome {
	<-j.done
	return outcome{j.t, j.line, j.stdout.String(), j.stderr.String(), j.code}
}

// await waits until the job has printed every one of wanted.
func (j *job) await(wanted ...string) {
	j.t.Helper()
	printed := func() string { return j.stdout.String() + j.stderr.String() }
	await(j.t, func() bool { return lacking(printed(), wanted) == "" },
		func() string { return j.line + "\n" + printed() + "\nwant " + strings.Join(wanted, " and ") })
}

// outcome is a command that has ended.
type outcome struct {
	t              *testing.T
	line           string
	stdout, stderr string
	code           int
}

func (o outcome) String() string {
	return "$ " + o.line + "\n" + o.stdout + "--- standard error:\n" + o.stderr
}

// exits checks the exit code, and that the two outputs hold every one of wanted.
func (o outcome) exits(code int, wanted ...string) outcome {
	o.t.Helper()
	if o.code != code {
		o.t.Fatalf("exit code %d, want %d\n%s", o.code, code, o)
	}
	if text := lacking(o.stdout+o.stderr, wanted); text != "" {
		o.t.Fatalf("the output lacks %q\n%s", text, o)
	}
	return o
}

// ok is exits with 0.
func (o outcome) ok(wanted ...string) outcome {
	o.t.Helper()
	return o.exits(0, wanted...)
}

// prints checks success, and the whole of standard output.
func (o outcome) prints(want string) {
	o.t.Helper()
	if o.ok().stdout != want {
		o.t.Fatalf("want the output %q\n%s", want, o)
	}
}

// omits checks that standard output holds none of unwanted.
func (o outcome) omits(unwanted ...string) {
	o.t.Helper()
	for _, text := range unwanted {
		if strings.Contains(o.stdout, text) {
			o.t.Fatalf("the output has %q\n%s", text, o)
		}
	}
}

// decode reads standard output as JSON.
func (o outcome) decode(into any) {
	o.t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), into); err != nil {
		o.t.Fatalf("%v\n%s", err, o)
	}
}

// lacking returns the first of wanted that is not in text. A run of spaces counts
// as one, so that a table's padding does not matter.
func lacking(text string, wanted []string) string {
	for strings.Contains(text, "  ") {
		text = strings.ReplaceAll(text, "  ", " ")
	}
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			return want
		}
	}
	return ""
}
