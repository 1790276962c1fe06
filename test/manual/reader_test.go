//go:build unix

package manual

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// reader types a page's commands, each into a new shell, in an empty directory.
type reader struct {
	t    *testing.T
	page page
	left []command

	dir, bin  string
	bootstrap string
	login     string // the client's file, once the page has exported one
	// names are pairs: a name on the page, and what stands for it here.
	names []string
	jobs  []*job
}

// programs are all that a reader has beside tidemark and bash. So a command that
// is new to the manual fails, instead of acting on the machine.
var programs = []string{"cmp", "ln", "seq"}

var buildOnce = sync.OnceValues(func() (string, error) { return testkit.Binary(context.Background()) })

// follow runs a page's commands, with the story's help.
func follow(t *testing.T, p page, story func(*reader)) {
	r := &reader{t: t, page: p, left: p.commands(t), dir: t.TempDir(), bin: t.TempDir()}
	binary, err := buildOnce()
	testkit.Check(t, err)
	testkit.Check(t, os.Symlink(binary, filepath.Join(r.bin, "tidemark")))
	for _, name := range programs {
		program, err := exec.LookPath(name)
		testkit.Check(t, err)
		testkit.Check(t, os.Symlink(program, filepath.Join(r.bin, name)))
	}
	defer r.stopAll()
	story(r)
	for len(r.left) > 0 {
		r.next()
	}
	for _, line := range p.quoted() {
		r.askForHelp(line)
	}
}

// upTo runs the page's commands until the next one begins with prefix.
func (r *reader) upTo(prefix string) {
	r.t.Helper()
	count := slices.IndexFunc(r.left, func(c command) bool { return strings.HasPrefix(c.line, prefix) })
	if count < 0 {
		r.t.Fatalf("the story expects a command %q that the rest of the page lacks", prefix)
	}
	for range count {
		r.next()
	}
}

// through is upTo, and that command too. It returns the job, if that goes on.
func (r *reader) through(prefix string) *job {
	r.t.Helper()
	r.upTo(prefix)
	return r.next()
}

// runQuoted runs the commands in the page's text that begin with prefix.
func (r *reader) runQuoted(prefix string) {
	r.t.Helper()
	lines := slices.DeleteFunc(r.page.quoted(), func(line string) bool { return !strings.HasPrefix(line, prefix) })
	if len(lines) == 0 {
		r.t.Fatalf("the story expects a command %q that the page does not quote", prefix)
	}
	for _, line := range lines {
		r.run(line)
	}
}

// endless matches the commands that a reader leaves running in another terminal.
var endless = regexp.MustCompile(`(tidemark dev|--watch|--follow)$|^tidemark server `)

func (r *reader) next() *job {
	c := r.left[0]
	r.left = r.left[1:]
	switch why := excuse(c); {
	case why != "":
		r.t.Logf("not run, because %s: %s", why, c.line)
	case endless.MatchString(c.line):
		return r.start(c.line)
	case c.prints != "":
		r.expect(c.line, c.prints)
	default:
		r.run(c.line)
	}
	return nil
}

// rename makes each name on the page stand for the one after it. Of names that
// begin alike, give the longer first.
func (r *reader) rename(pairs ...string) { r.names = append(r.names, pairs...) }

// local returns text with the names of this test. Nothing may be left of the
// manual's addresses, where a developer's own cluster could listen.
func (r *reader) local(text string) string {
	text = strings.NewReplacer(r.names...).Replace(text)
	if left := captures(`(\S*(:(909\d|2181)\b|\.example\.com|/var/lib))`, text); len(left) > 0 {
		r.t.Fatalf("the story must rename %s in: %s", left[0], text)
	}
	return text
}

func (r *reader) write(name, text string) {
	testkit.Check(r.t, os.WriteFile(filepath.Join(r.dir, name), []byte(r.local(text)), 0o644))
}

func (r *reader) shell(ctx context.Context, line string) *exec.Cmd {
	cmd := testkit.Command(ctx, "bash", "--norc", "-euo", "pipefail", "-c", r.local(line))
	cmd.WaitDelay = time.Minute // A pipeline can outlive a shell that is killed.
	cmd.Dir, cmd.Env = r.dir, []string{"PATH=" + r.bin, "TIDEMARK_BOOTSTRAP_SERVER=" + r.bootstrap, "TIDEMARK_COMMAND_CONFIG=" + r.login}
	for key, value := range unhurried {
		cmd.Env = append(cmd.Env, "KAFKA_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_"))+"="+value)
	}
	return cmd
}

// unhurried are settings that keep a busy machine from passing for a failure. A
// node that really stops is noticed at once all the same.
var unhurried = map[string]string{"broker.session.timeout.ms": "30000", "controller.quorum.election.timeout.ms": "5000"}

// exitNo is the exit code of a check whose answer is no.
const exitNo = 4

// run wants a command to succeed. It repeats a check, such as `tidemark status`,
// until the cluster has settled.
func (r *reader) run(line string) {
	r.t.Logf("$ %s", line)
	r.await(line, func(result testkit.Result) error {
		switch {
		case result.Exit == 0:
			return nil
		case result.Exit != exitNo:
			return testkit.Fatal(errors.New("it failed"))
		case strings.HasPrefix(line, "tidemark doctor"):
			return nil // It is right to mind how full this machine's disk is.
		}
		return errors.New("the answer is still no")
	})
}

// incidental matches what differs from run to run in a command's output: figures,
// ids, and who leads.
var incidental = regexp.MustCompile(`Cluster \S+|\S*\d\S*( \w?i?B\b)?|\B-\B|\b(devel|active|voter|leader)\b| in-sync\b`)

// expect repeats a command until it prints what the page shows.
func (r *reader) expect(line, shown string) {
	r.t.Logf("$ %s", line)
	essence := func(text string) []string { return strings.Fields(incidental.ReplaceAllString(text, " ")) }
	r.await(line, func(result testkit.Result) error {
		if result.Exit != 0 && result.Exit != exitNo {
			return testkit.Fatal(errors.New("it failed"))
		} else if !slices.Equal(essence(result.Stdout), essence(shown)) {
			return fmt.Errorf("the page shows\n%s\nbut it printed this", shown)
		}
		return nil
	})
}

// until repeats a command until its output contains text.
func (r *reader) until(line, text string) {
	r.await(line, func(result testkit.Result) error {
		if !strings.Contains(result.Stdout, text) {
			return fmt.Errorf("it has not printed %q", text)
		}
		return nil
	})
}

func (r *reader) await(line string, judge func(testkit.Result) error) {
	var result testkit.Result
	err := testkit.Await(testkit.Context(r.t), func() error {
		result = testkit.Run(r.t, r.shell(testkit.Context(r.t), line))
		return judge(result)
	})
	if err != nil {
		r.t.Fatalf("%s: %v, with exit code %d:\n%s%s", line, err, result.Exit, result.Stdout, result.Stderr)
	}
}

// askForHelp checks a quoted command, which may have gaps such as ID, by adding
// --help. Its flags are then parsed, and nothing is done.
func (r *reader) askForHelp(line string) {
	if !strings.HasPrefix(line, "tidemark ") {
		return
	}
	filled := regexp.MustCompile(`\b(ID|N)\b`).ReplaceAllString(strings.Replace(line, " COMMAND", "", 1), "1")
	argv := slices.Concat([]string{filepath.Join(r.bin, "tidemark")}, strings.Fields(filled)[1:], []string{"--help"})
	help := testkit.Run(r.t, testkit.Command(testkit.Context(r.t), argv...))
	if subcommand := regexp.MustCompile(`^tidemark( [a-z][a-z-]*)*`).FindString(filled); help.Exit != 0 || !strings.Contains(help.Stdout, subcommand) {
		r.t.Errorf("there is no command %s\n%s", line, help.Stderr)
	}
}
