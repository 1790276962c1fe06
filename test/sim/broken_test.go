package sim

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/test/checker"
)

var breakRules = flag.Bool("break-rules", false, "break each safety rule in turn, and expect the checker to notice")

const (
	// ruleVariable names the rule to break. Only the patched build reads it.
	ruleVariable = "SIM_BROKEN_RULE"
	// huntSeeds is how many seeds a broken rule may go unnoticed, unless -seeds says.
	huntSeeds = 1000
)

// patchedSources returns the product's files with all patches applied, by path.
// Each patch is behind a switch, so that one build serves all rules.
func patchedSources(t *testing.T) map[string]string {
	sources := map[string]string{}
	for _, r := range brokenRules() {
		path, err := filepath.Abs(filepath.Join("..", "..", "internal", r.file))
		if err != nil {
			t.Fatal(err)
		}
		if sources[path] == "" {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			sources[path] = string(text)
		}
		if n := strings.Count(sources[path], r.find); n != 1 {
			t.Errorf("rule %s: %s has %q %d times, not once; bring the patch in rules_test.go up to date", r.name, r.file, r.find, n)
		}
		replacement := strings.NewReplacer("$0", r.find, "BROKEN", fmt.Sprintf("(brokenRule == %q)", r.name)).Replace(r.replace)
		sources[path] = strings.Replace(sources[path], r.find, replacement, 1)
		file, err := parser.ParseFile(token.NewFileSet(), path, sources[path], 0)
		if err != nil {
			t.Fatalf("rule %s: %v", r.name, err)
		}
		sources[filepath.Join(filepath.Dir(path), "broken_rule.go")] = fmt.Sprintf(
			"package %s\nimport \"os\"\nvar brokenRule = os.Getenv(%q)\n", file.Name, ruleVariable)
	}
	return sources
}

func TestPatchesThatBreakRulesStillApply(t *testing.T) { patchedSources(t) }

// buildBroken compiles these tests against the patched product.
func buildBroken(t *testing.T) (binary string) {
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name, text string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for path, text := range patchedSources(t) {
		replace[path] = write(fmt.Sprint(len(replace), ".go"), text)
	}
	overlay, _ := json.Marshal(map[string]any{"Replace": replace}) // Strings cannot fail.
	binary = filepath.Join(dir, "broken.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", write("overlay.json", string(overlay)), "-o", binary)
	if output, err := build.CombinedOutput(); err != nil || t.Failed() {
		t.Fatalf("the patched build failed: %v\n%s", err, output)
	}
	return binary
}

func TestBrokenRulesAreCaught(t *testing.T) {
	if name := os.Getenv(ruleVariable); name != "" {
		findHarm(t, name)
		return
	}
	if !*breakRules {
		t.Skip("it takes minutes: make broken-rules")
	}
	binary := buildBroken(t)
	run := func(name, rule, test string) {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), binary, "-test.run", test, fmt.Sprint("-seed=", *firstSeed), fmt.Sprint("-seeds=", *seedCount))
			cmd.Env = append(os.Environ(), ruleVariable+"="+rule)
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			first, _, _ := strings.Cut(string(output), "\n")
			fmt.Printf("%-30s %s\n", name, first)
		})
	}
	run("nothing-broken", "", "TestSeeds")
	for _, r := range brokenRules() {
		run(r.name, r.name, "TestBrokenRulesAreCaught")
	}
}

// findHarm runs seeds in the patched build, until one shows the harm that the rule prevents.
// A rule's script takes their place, unless -seeds is given.
func findHarm(t *testing.T, name string) {
	rules := brokenRules()
	r := rules[slices.IndexFunc(rules, func(r rule) bool { return r.name == name })]
	harmful := func(f checker.Finding) bool { return slices.Contains(r.harm, f.Kind) }
	p, script := coordinatorPlan(), r.script()
	if script == nil {
		p, script = defaultPlan(), r.scriptOnDefaults()
	}
	if script == nil {
		p, script = bucketPlan(), r.scriptWithABucket()
	}
	if script == nil {
		p, script = fourBalancingBrokers(), r.scriptWithBalancing()
	}
	if script != nil && *seedCount == 0 {
		findings := findingsOf(t, p, script)
		i := slices.IndexFunc(findings, harmful)
		if i < 0 {
			t.Fatalf("its script found none of %v, and besides: %v", r.harm, findings)
		}
		fmt.Println("its script:", findings[i])
		return
	}
	tried, others := uint64(0), map[checker.Kind]int{}
	for seed := *firstSeed; tried < cmp.Or(*seedCount, huntSeeds); seed++ {
		if p := newPlan(seed); p.bank != strings.HasPrefix(name, "txn-") || !p.queue && strings.HasPrefix(name, "queue-") {
			continue
		}
		tried++
		for _, f := range runSeed(t, seed).findings {
			if harmful(f) {
				fmt.Printf("run %d, seed %d: %v\n", tried, seed, f)
				return
			}
			others[f.Kind]++
		}
	}
	t.Fatalf("%d seeds found none of %v, and besides: %v", tried, r.harm, others)
}
