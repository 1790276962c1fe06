package rig

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// patience bounds each wait of a test. It allows for a saturated machine.
const patience = 2 * time.Minute

// Context returns a context for one wait of a test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Check fails the test at once on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Start runs a Tidemark cluster until the test ends. With RIG_PROGRAM=kafka it
// runs Apache Kafka instead, which shows whether the test itself is right.
func Start(t testing.TB, opts Options) *Cluster {
	t.Helper()
	load := Tidemark
	if os.Getenv("RIG_PROGRAM") == "kafka" {
		load = Kafka
	}
	program, err := load(t.Context())
	Check(t, err)
	return StartProgram(t, program, opts)
}

// StartProgram runs a cluster until the test ends. A node that ends by itself
// fails the test, and a failed test shows the nodes' logs.
func StartProgram(t testing.TB, program Program, opts Options) *Cluster {
	t.Helper()
	if program.Name == "Kafka" { // A test is over before the optimizing compiler would pay.
		program.server = slices.Insert(slices.Clone(program.server), 1, "-XX:TieredStopAtLevel=1")
	}
	c, err := New(t.Context(), program, opts)
	Check(t, err)
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			if t.Failed() {
				t.Logf("the log of node %d ends:\n%s", n.ID, n.LogTail(40))
			}
		}
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	Check(t, c.Start(Context(t)))
	return c
}

// Result is what a finished command printed, and its exit code.
type Result struct {
	Stdout, Stderr string
	Exit           int
}

// Run runs a command to its end. It fails the test only if the command could
// not run, or was killed.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || !exit.Exited()) {
		t.Fatalf("%s: %v\n%s%s", cmd, err, &stdout, &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Exit: cmd.ProcessState.ExitCode()}
}

// OK returns the standard output, or fails the test if the exit code is not 0.
func (r Result) OK(t testing.TB) string {
	t.Helper()
	if r.Exit != 0 {
		t.Fatalf("exit code %d\n%s%s", r.Exit, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// RunTool runs one of Kafka's tools, named as for Tool, to its end.
func RunTool(t testing.TB, name string, args ...string) Result {
	t.Helper()
	_, err := KafkaJars(t.Context()) // A first download may outlast our patience.
	Check(t, err)
	cmd, err := Tool(Context(t), name, args...)
	Check(t, err)
	return Run(t, cmd)
}

// RunTool is the function RunTool with the cluster's --bootstrap-server first.
func (c *Cluster) RunTool(t testing.TB, name string, args ...string) Result {
	t.Helper()
	return RunTool(t, name, append([]string{"--bootstrap-server", c.Bootstrap()}, args...)...)
}

// Backoff is for kgo.RetryBackoffFn. It starts short, so that a test goes on
// as soon as the cluster does. It grows, because franz-go gives up a request
// after twenty tries, and those must outlast a failover on a busy machine.
func Backoff(tries int) time.Duration {
	return min(time.Duration(2+tries*tries)*5*time.Millisecond, 2*time.Second)
}
