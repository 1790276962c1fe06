package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// The part of docs/performance.md that --publish replaces.
const (
	beginMark = "<!-- results: begin -->\n"
	endMark   = "<!-- results: end -->\n"
)

// figures is one side's value for each measure.
type figures map[string]float64

// results is what is saved of a run.
type results struct {
	Conditions []string           `json:"conditions"`
	Sides      map[string]figures `json:"sides"`
	// Against is the commit that ran in Kafka's place, if one did.
	Against string `json:"against,omitempty"`
}

// over returns the earlier results, with r's figures in the place of theirs.
func (r results) over(earlier results) results {
	all := results{Conditions: slices.Clone(earlier.Conditions), Sides: map[string]figures{}, Against: r.Against}
	for side := range programs() {
		all.Sides[side] = figures{}
		maps.Copy(all.Sides[side], earlier.Sides[side])
		maps.Copy(all.Sides[side], r.Sides[side])
	}
	if len(r.Sides) > 0 {
		all.Conditions = append(all.Conditions, r.Conditions...)
	}
	return all
}

// sheet gathers a run's figures, and writes them where the flags say.
type sheet struct {
	*settings
	run, earlier results
}

func newSheet(s *settings) (*sheet, error) {
	sh := &sheet{settings: s, run: results{Conditions: []string{s.conditions()}, Sides: map[string]figures{}, Against: s.against}}
	if s.beside == "" {
		return sh, nil
	}
	data, err := os.ReadFile(s.beside)
	if err == nil {
		err = json.Unmarshal(data, &sh.earlier)
	}
	return sh, err
}

func (s *settings) conditions() string {
	other := fmt.Sprintf("Kafka warmed up for %.0f s", s.warmup.Seconds())
	if s.against != "" {
		other = "against commit " + s.against
	}
	text := fmt.Sprintf("%d processors (%s), %.0f GiB, Linux %s, %s. Best of at least %d rounds of %d MiB or %v; "+
		"%s; %d partitions, %d connections, %d keys.",
		runtime.NumCPU(), systemFact("/proc/cpuinfo", `model name\s*: (.*)`), float64(memoryFact("MemTotal"))/gib,
		systemFact("/proc/sys/kernel/osrelease", `^(\d+\.\d+)`), runtime.Version(),
		s.rounds, s.size, s.duration, other, s.partitions, s.conns, s.keys)
	if s.beside != "" {
		return fmt.Sprintf("Measured again later (%s, on %s): %s", s.rows, s.sides, text)
	}
	return text
}

// memoryFact returns a line of /proc/meminfo in bytes, or 0.
func memoryFact(name string) int {
	kibibytes, _ := strconv.Atoi(systemFact("/proc/meminfo", name+`:\s*(\d+)`))
	return kibibytes << 10
}

func systemFact(file, pattern string) string {
	text, _ := os.ReadFile(file) // Without the file there is no match.
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return "unknown"
}

func (sh *sheet) of(side string) figures {
	if sh.run.Sides[side] == nil {
		sh.run.Sides[side] = figures{}
	}
	return sh.run.Sides[side]
}

// noteImproving says, below the conditions, that more rounds might have done better.
func (sh *sheet) noteImproving(side, row string) {
	sh.run.Conditions = append(sh.run.Conditions, fmt.Sprintf("%s was still getting faster in its last round of %s.", side, row))
}

// write saves and publishes all that is known so far.
func (sh *sheet) write() error {
	all := sh.run.over(sh.earlier)
	var errs []error
	if sh.save != "" {
		data, err := json.MarshalIndent(all, "", "  ")
		if err == nil {
			err = os.WriteFile(sh.save, append(data, '\n'), 0o644)
		}
		errs = append(errs, err)
	}
	if sh.publish {
		errs = append(errs, publish(all))
	}
	return errors.Join(errs...)
}

func publish(all results) error {
	page, err := testkit.Path("docs", "performance.md")
	if err != nil {
		return err
	}
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	head, rest, _ := bytes.Cut(text, []byte(beginMark))
	_, tail, found := bytes.Cut(rest, []byte(endMark))
	if !found {
		return fmt.Errorf("%s lacks the marks %q and %q", page, beginMark, endMark)
	}
	return errors.Join(
		os.WriteFile(strings.TrimSuffix(page, ".md")+".svg", all.chart(), 0o644),
		os.WriteFile(page, slices.Concat(head, []byte(beginMark+all.markdown()+endMark), tail), 0o644))
}

func (sh *sheet) print(to io.Writer) error {
	all := sh.run.over(sh.earlier)
	text := tabwriter.NewWriter(to, 0, 0, 3, ' ', 0)
	for _, t := range all.tables() {
		for _, cells := range t.lines {
			fmt.Fprintln(text, strings.Join(cells, "\t"))
		}
		fmt.Fprintln(text)
	}
	fmt.Fprintln(text, strings.Join(all.Conditions, "\n"))
	return text.Flush()
}
