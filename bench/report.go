package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	met    = "met"
	missed = "missed"
)

// table is a title and lines of cells, of which the first holds the headings.
type table struct {
	title string
	lines [][]string
}

func (r results) tables() []table {
	all := []table{
		r.comparison(), r.floor(),
		r.growth("Tidemark at ten times the size", growth, scalings()),
		r.growth("Tidemark with a hundred times the segments in its bucket", segmentGrowth, segmentScalings()),
	}
	return slices.DeleteFunc(all, func(t table) bool { return len(t.lines) == 1 })
}

func (r results) comparison() table {
	t := table{"Beside " + r.other(), [][]string{{"Measure", "Tidemark", r.other(), "Ratio", "Target", "Result"}}}
	for _, m := range measures() {
		ours, haveOurs := r.Sides[ourSide][m.key]
		theirs, haveTheirs := r.Sides[theirSide][m.key]
		if !haveOurs && !haveTheirs {
			continue
		}
		cells := []string{m.label, r.show(ourSide, m.key, m.unit), r.show(theirSide, m.key, m.unit), "", m.target(), r.verdict(m)}
		if haveOurs && haveTheirs && ours > 0 {
			cells[3] = number(theirs/ours) + "×"
			if theirs < ours {
				cells[5] = strings.TrimPrefix(cells[5]+"; Kafka wins", "; ")
			}
		}
		t.lines = append(t.lines, cells)
	}
	if r.Against != "" { // The targets are ratios to Kafka.
		for i := range t.lines {
			t.lines[i] = t.lines[i][:4]
		}
	}
	return t
}

// other names what Tidemark is compared with.
func (r results) other() string { return cmp.Or(r.Against, "Kafka") }

// verdict is empty if there is no target, or too little was measured to tell.
func (r results) verdict(m measure) string {
	ours, haveOurs := r.Sides[ourSide][m.key]
	theirs, haveTheirs := r.Sides[theirSide][m.key]
	switch {
	case !haveOurs || m.target() == "":
	case m.limit > 0 && ours > m.limit, haveTheirs && theirs < ours*m.ratio:
		return missed
	case haveTheirs || m.ratio == 0:
		return met
	}
	return ""
}

func (r results) show(side, key, unit string) string {
	if value, ok := r.Sides[side][key]; ok {
		return number(value) + " " + unit
	}
	return "-"
}

func (m measure) target() string {
	var parts []string
	if m.ratio > 0 {
		parts = append(parts, fmt.Sprintf("%g×", m.ratio))
	}
	if m.limit > 0 {
		parts = append(parts, fmt.Sprintf("≤ %g %s", m.limit, m.unit))
	}
	return strings.Join(parts, ", ")
}

func (r results) floor() table {
	t := table{"Distance to the floor", [][]string{{"CPU per GiB", "Floor", "Tidemark", r.other()}}}
	for _, f := range floors() {
		floor, ok := r.Sides[ourSide][f.key]
		if !ok {
			continue
		}
		cells := []string{f.label, number(floor) + " s", "-", "-"}
		for i, side := range []string{ourSide, theirSide} {
			if cpu, ok := r.Sides[side][f.row+".cpu"]; ok {
				cells[2+i] = number(cpu/floor) + "× that"
			}
		}
		t.lines = append(t.lines, cells)
	}
	return t
}

func (r results) growth(title string, factor int, lines []scaling) table {
	t := table{title, [][]string{{"Measure", "1×", fmt.Sprint(factor, "×"), "Growth", "Target", "Result"}}}
	for _, g := range lines {
		after, ok := r.Sides[ourSide][g.after]
		if !ok {
			continue
		}
		cells := []string{g.label, r.show(ourSide, g.before, g.unit), r.show(ourSide, g.after, g.unit), "", "", ""}
		before := r.Sides[ourSide][g.before]
		if before > 0 {
			cells[3] = number(after/before) + "×"
		}
		if g.most > 0 {
			cells[4], cells[5] = fmt.Sprintf("≤ %g×", g.most), g.verdict(before, after)
		}
		t.lines = append(t.lines, cells)
	}
	return t
}

func (g scaling) verdict(before, after float64) string {
	switch {
	case before == 0:
		return ""
	case after > before*g.most:
		return missed
	}
	return met
}

// unmeasured lists what Tidemark has no figure for, so that a row that failed is not simply absent.
func (r results) unmeasured() (labels []string) {
	note := func(key, label string) {
		if _, ok := r.Sides[ourSide][key]; !ok {
			labels = append(labels, label)
		}
	}
	for _, m := range measures() {
		note(m.key, m.label)
	}
	for _, g := range append(scalings(), segmentScalings()...) {
		note(g.after, g.label)
	}
	return labels
}

func (r results) markdown() string {
	var out strings.Builder
	out.WriteString("![How many times better than Kafka Tidemark is on each measure](performance.svg)\n\n")
	for _, line := range r.Conditions {
		out.WriteString(line + "\n\n")
	}
	for _, t := range r.tables() {
		fmt.Fprintf(&out, "### %s\n\n%s\n", t.title, t.markdown())
	}
	if labels := r.unmeasured(); len(labels) > 0 {
		fmt.Fprintf(&out, "Not measured:\n\n- %s\n\n", strings.Join(labels, "\n- "))
	}
	return out.String()
}

func (t table) markdown() string {
	var out strings.Builder
	for i, cells := range t.lines {
		fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | "))
		if i == 0 {
			fmt.Fprintf(&out, "|---|%s\n", strings.Repeat("--:|", len(cells)-1))
		}
	}
	return out.String()
}

// number shows three significant digits, or all those before the point.
func number(v float64) string {
	decimals := 0
	if v > 0 && v < 100 {
		decimals = min(3, 2-int(math.Floor(math.Log10(v))))
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}
