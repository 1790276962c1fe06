//go:build unix

package manual

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// job is a command that runs on in a terminal of its own.
type job struct {
	t       *testing.T
	line    string
	process *os.Process
	output  testkit.Transcript
	ended   chan struct{}
	exit    error // Set before ended is closed.
}

// start returns once the command has printed something.
func (r *reader) start(line string) *job {
	r.t.Logf("$ %s &", line)
	j := &job{t: r.t, line: line, ended: make(chan struct{})}
	cmd := r.shell(r.t.Context(), "exec "+line)
	cmd.Stdout, cmd.Stderr = &j.output, &j.output
	testkit.Check(r.t, cmd.Start())
	j.process, r.jobs = cmd.Process, append(r.jobs, j)
	go func() {
		j.exit = cmd.Wait()
		close(j.ended)
	}()
	return j.await("\n")
}

// await waits until the job has printed text.
func (j *job) await(text string) *job {
	testkit.Check(j.t, testkit.Await(testkit.Context(j.t), func() error {
		ended, printed := j.hasEnded(), j.output.String()
		err := errors.New(j.line + " has not printed " + text)
		switch {
		case strings.Contains(printed, text):
			return nil
		case ended:
			return testkit.Fatal(err)
		}
		return err
	}))
	return j
}

func (j *job) hasEnded() bool {
	select {
	case <-j.ended:
		return true
	default:
		return false
	}
}

// wait wants the job to end well.
func (j *job) wait() {
	select {
	case <-j.ended:
		if j.exit != nil {
			j.t.Errorf("%s: %v", j.line, j.exit)
		}
	case <-testkit.Context(j.t).Done():
		j.t.Errorf("%s does not end", j.line)
	}
}

// stop is Ctrl-C.
func (j *job) stop() {
	_ = j.process.Signal(os.Interrupt) // It fails only if the job has ended.
	j.wait()
}

func (r *reader) stopAll() {
	for _, j := range slices.Backward(r.jobs) {
		j.stop()
	}
	for _, j := range r.jobs {
		if r.t.Failed() {
			r.t.Logf("%s printed:\n%s", j.line, &j.output)
		}
	}
}
