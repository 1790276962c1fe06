//go:build interop

package tools

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// jvm runs Kafka's tools, one at a time.
type jvm struct {
	commands io.Writer
	answers  *bufio.Reader
}

func startJVM(t *testing.T) *jvm {
	cmd, err := testkit.Tool(t.Context(), filepath.Join("testdata", "Runner.java"))
	testkit.Check(t, err)
	commands, err := cmd.StdinPipe()
	testkit.Check(t, err)
	answers, err := cmd.StdoutPipe()
	testkit.Check(t, err)
	cmd.Stderr = os.Stderr
	testkit.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test kills it.
	return &jvm{commands, bufio.NewReader(answers)}
}

// operator runs Kafka's tools and tidemark against one cluster.
type operator struct {
	*testkit.Cluster
	t      *testing.T
	jvm    *jvm
	binary string
}

func start(t *testing.T, options testkit.Options) operator {
	jvm := startJVM(t)
	binary, err := testkit.Binary(t.Context())
	testkit.Check(t, err)
	options.StateReplication = true // The tools then print min ISR for every topic, as with Kafka.
	return operator{testkit.Start(t, options), t, jvm, binary}
}

// kafka runs a line such as "topics --list", and adds the bootstrap server
// unless the line has one.
func (o operator) kafka(format string, args ...any) output {
	o.t.Helper()
	line := fmt.Sprintf(format, args...)
	words := strings.Fields(line)
	command := []string{testkit.ToolClass(words[0])}
	switch bootstrap := []string{"--bootstrap-server", o.Bootstrap()}; {
	case strings.Contains(line, "--bootstrap-"):
		command = append(command, words[1:]...)
	case words[0] == "cluster": // Its subcommands take the flag.
		command = append(append(command, words[1:]...), bootstrap...)
	default:
		command = append(append(command, bootstrap...), words[1:]...)
	}
	_, err := fmt.Fprintln(o.jvm.commands, strings.Join(command, "\t"))
	testkit.Check(o.t, err)
	answer, err := o.jvm.answers.ReadString('\n')
	testkit.Check(o.t, err)
	parts := strings.Split(strings.TrimSuffix(answer, "\n"), "\t")
	exit, err := strconv.Atoi(parts[0])
	testkit.Check(o.t, err)
	decode := func(text string) string {
		plain, err := base64.StdEncoding.DecodeString(text)
		testkit.Check(o.t, err)
		return string(plain)
	}
	return output{testkit.Result{Stdout: decode(parts[1]), Stderr: decode(parts[2]), Exit: exit}, o.t, "kafka-" + line}
}

// tidemark runs the binary, with text on its standard input.
func (o operator) tidemark(stdin, format string, args ...any) output {
	o.t.Helper()
	line := fmt.Sprintf(format, args...)
	cmd := testkit.Command(testkit.Context(o.t), append([]string{o.binary}, strings.Fields(line+" --bootstrap-server "+o.Bootstrap())...)...)
	cmd.Stdin = strings.NewReader(stdin)
	return output{testkit.Run(o.t, cmd), o.t, "tidemark " + line}
}

// until repeats a command until it succeeds and its output matches every pattern.
// Brokers learn of a change a moment apart, and a tool asks any of them.
func (o operator) until(run func() output, patterns ...string) (last output) {
	o.t.Helper()
	testkit.Check(o.t, testkit.Await(testkit.Context(o.t), func() error {
		last = run()
		return last.differs(0, patterns)
	}))
	return last
}

// shows is until for one of Kafka's tools.
func (o operator) shows(line string, patterns ...string) output {
	o.t.Helper()
	return o.until(func() output { return o.kafka("%s", line) }, patterns...)
}

// agree waits until one of Kafka's tools and its counterpart print the same.
func (o operator) agree(line string) {
	o.t.Helper()
	testkit.Check(o.t, testkit.Await(testkit.Context(o.t), func() error {
		theirs, ours := o.kafka("%s", line), o.tidemark("", "%s", line)
		// Ours also ends a partition's line with its size.
		alike := regexp.MustCompile(`(?m)\tBytes: \d+$`).ReplaceAllString(ours.Stdout, "")
		if theirs.Exit != 0 || ours.Exit != 0 || theirs.Stdout != alike {
			return fmt.Errorf("%s\ndiffers from\n%s", ours, theirs)
		}
		return nil
	}))
}

func (o operator) file(text string) string {
	path := filepath.Join(o.t.TempDir(), "file")
	testkit.Check(o.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

type output struct {
	testkit.Result
	t    *testing.T
	line string
}

func (o output) String() string {
	return fmt.Sprintf("$ %s\n%s%.3000s(exit code %d)", o.line, o.Stdout, o.Stderr, o.Exit)
}

// differs checks the exit code and the output. A space in a pattern stands for any padding.
func (o output) differs(exit int, patterns []string) error {
	if o.Exit != exit {
		return fmt.Errorf("want exit code %d:\n%s", exit, o)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + strings.ReplaceAll(pattern, " ", `[ \t]+`)).MatchString(o.Stdout + o.Stderr) {
			return fmt.Errorf("want %q:\n%s", pattern, o)
		}
	}
	return nil
}

func (o output) ok(patterns ...string) output {
	o.t.Helper()
	testkit.Check(o.t, o.differs(0, patterns))
	return o
}

func (o output) fails(patterns ...string) {
	o.t.Helper()
	testkit.Check(o.t, o.differs(1, patterns))
}
