package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// unrun lists the commands that this package does not run, and why. It checks
// that the files, targets, tests and flags that they name exist.
var unrun = []struct{ pattern, why string }{
	{`^(go install|make dist|cd dist|shasum)\b`, "test/interop/install runs it"},
	{`^tidemark init .* --out (kubernetes-)?cluster$`, "test/interop/install runs it, and starts the nodes"},
	{`^(go test|make|\.ci/\w+)\b`, "it runs tests itself, some for hours"},
	{`^grep .* run\.txt$`, "it reads the log of a failing seed"},
	{`^(install|useradd|editor|systemctl) `, "it needs root, and changes the machine"},
	{`^kafka-dump-log\.sh `, "it needs Kafka; the interop test of internal/tools/mirror runs it"},
	{`^(docker|kubectl) `, "it needs a container engine; test/interop/install starts what the files describe"},
}

// excuse returns why a command is not run, or "".
func excuse(c command) string {
	if c.heading == "A secured cluster" {
		return "it needs openssl, so test/interop runs it"
	}
	for _, u := range unrun {
		if regexp.MustCompile(u.pattern).MatchString(c.line) {
			return u.why
		}
	}
	return ""
}

func TestCommandsThatAreNotRunNameWhatExists(t *testing.T) {
	for _, p := range pages(t) {
		t.Run(p.path, func(t *testing.T) {
			lines := p.quoted()
			for _, c := range p.commands(t) {
				if excuse(c) != "" {
					lines = append(lines, c.line)
				}
			}
			for _, line := range lines {
				for _, file := range captures(`(?:^| )((?:\.|\.ci|deploy)/[\w./-]+)`, line) {
					if !exists(strings.TrimSuffix(file, "...")) {
						t.Errorf("%s: there is no %s", line, file)
					}
				}
				if args, ok := strings.CutPrefix(line, "make "); ok {
					checkMake(t, args)
				} else if args, ok := strings.CutPrefix(line, "go test "); ok {
					checkArguments(t, args, captures(`(?:^| )\./([\w/]+)`, args))
				}
			}
		})
	}
}

// checkMake reads the Makefile itself, since these tests must do without make.
func checkMake(t *testing.T, args string) {
	makefile := open(t, "Makefile").text
	variable := regexp.MustCompile(`(\w+)=('[^']*'|"[^"]*"|\S*)`)
	for target := range strings.FieldsSeq(variable.ReplaceAllString(args, "")) {
		recipes := captures(`(?m)^`+regexp.QuoteMeta(target)+`:.*\n((?:\t.*\n)*)`, makefile)
		if len(recipes) == 0 {
			t.Errorf("make %s: there is no target %s", args, target)
			continue
		}
		for _, set := range variable.FindAllStringSubmatch(args, -1) {
			if !strings.Contains(recipes[0], "$("+set[1]+")") {
				t.Errorf("make %s: the target does not use %s", args, set[1])
			}
			if set[1] == "ARGS" {
				checkArguments(t, strings.Trim(set[2], `'"`), captures(`\b(test/\w+|bench)\b`, recipes[0]))
			}
		}
	}
}

// checkArguments looks in the given directories for the flags and the tests
// that args name.
func checkArguments(t *testing.T, args string, dirs []string) {
	goFlags := strings.Fields("bench benchmem benchtime count failfast fuzz fuzztime race run short tags timeout v")
	source := goSource(t, dirs)
	for _, flag := range captures(`(?:^| )--?([\w-]+)`, args) {
		if !slices.Contains(goFlags, flag) && len(captures(`\.\w+\((&[\w.]+, )?"`+flag+`", `, source)) == 0 {
			t.Errorf("%s: %v has no flag -%s", args, dirs, flag)
		}
	}
	for _, name := range captures(`-(?:run|bench|fuzz) (\w+)`, args) {
		if len(captures(`func (Test|Benchmark|Fuzz)\w*?`+regexp.MustCompile(`^(Test|Benchmark|Fuzz)`).ReplaceAllString(name, ""), source)) == 0 {
			t.Errorf("%s: %v has no test %s", args, dirs, name)
		}
	}
}

// goSource returns all the Go code in and below the directories.
func goSource(t *testing.T, dirs []string) string {
	var source strings.Builder
	for _, dir := range dirs {
		testkit.Check(t, fs.WalkDir(os.DirFS(root), path.Clean(dir), func(name string, _ fs.DirEntry, err error) error {
			if path.Ext(name) == ".go" {
				source.WriteString(open(t, name).text)
			}
			return err
		}))
	}
	return source.String()
}
