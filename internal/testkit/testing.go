package testkit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// waitTimeout bounds each wait of a test. It allows for a saturated machine.
const waitTimeout = 2 * time.Minute

// Context returns a context for one wait of a test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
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

// Eventually repeats try until it succeeds, or fails the test with its last error.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	Check(t, Await(ctx, try))
}

// Start is Prepare, and returns once the brokers serve and know each other.
func Start(t testing.TB, opts Options) *Cluster {
	t.Helper()
	c := Prepare(t, opts)
	Check(t, c.Start(Context(t)))
	return c
}

// Prepare returns a cluster that has not started, and that ends with the test. A node
// that stops by itself fails the test, and a failed test shows the nodes' logs.
// TESTKIT_PROGRAM=kafka makes Apache Kafka the default program, which shows
// whether the test itself is right.
func Prepare(t testing.TB, opts Options) *Cluster {
	t.Helper()
	var err error
	if opts.Program.Name == "" && os.Getenv("TESTKIT_PROGRAM") == "kafka" {
		opts.Program, err = Kafka(t.Context())
		Check(t, err)
	}
	if opts.Program.Name == "Kafka" { // A test is over before the optimizing compiler would pay.
		opts.Program.server = slices.Insert(slices.Clone(opts.Program.server), 1, "-XX:TieredStopAtLevel=1")
	}
	c, err := New(context.Background(), opts)
	Check(t, err)
	t.Cleanup(func() {
		if err := c.Failure(); err != nil {
			t.Errorf("%v", err)
		}
		if t.Failed() {
			t.Logf("%s", c.describeLogs())
		}
		Check(t, c.release())
	})
	return c
}

func (c *Cluster) describeLogs() string {
	if c.opts.Program.inProcess {
		return "The end of the cluster's log:\n" + c.log.String()
	}
	var text strings.Builder
	for _, n := range c.Nodes {
		fmt.Fprintf(&text, "The end of node %d's log:\n%s", n.ID, n.LogTail(40))
	}
	return text.String()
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
	_, err := KafkaJars(t.Context()) // A first download may take longer than waitTimeout.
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
