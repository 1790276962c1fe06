package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"text/tabwriter"
)

// figures is one side's value for each measure.
type figures map[string]float64

func (f figures) keepBest(key string, value float64) {
	if old, ok := f[key]; !ok || value < old {
		f[key] = value
	}
}

// results is each side's figures.
type results map[string]figures

func load(file string) (saved results, err error) {
	if file == "" {
		return nil, nil
	}
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	return saved, err
}

// fillFrom adds the figures that r lacks.
func (r results) fillFrom(earlier results) {
	for side, old := range earlier {
		if r[side] == nil {
			r[side] = figures{}
		}
		for key, value := range old {
			if _, ok := r[side][key]; !ok {
				r[side][key] = value
			}
		}
	}
}

func report(s *settings, all, earlier results) error {
	all.fillFrom(earlier)
	lines, notes := all.table(), all.floorNotes()
	notes = append(notes, fmt.Sprintf("%s/%s, %d processors; best of %d rounds of %d MiB or %v; Kafka warmed up for %v; %d partitions, %d connections, %d keys.",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), s.rounds, s.size, s.duration, s.warmup, s.partitions, s.conns, s.keys))
	if earlier != nil {
		notes = append(notes, "Figures that this run did not measure come from an earlier one.")
	}
	text := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, cells := range lines {
		fmt.Fprintln(text, strings.Join(cells, "\t"))
	}
	fmt.Fprintf(text, "\n%s\n", strings.Join(notes, "\n"))
	errs := []error{text.Flush()}
	if s.markdown != "" {
		errs = append(errs, os.WriteFile(s.markdown, []byte(markdown(lines)+"\n"+strings.Join(notes, "\n")+"\n"), 0o644))
	}
	if s.save != "" {
		data, err := json.MarshalIndent(all, "", "  ")
		errs = append(errs, err, os.WriteFile(s.save, data, 0o644))
	}
	return errors.Join(errs...)
}

func (r results) table() [][]string {
	lines := [][]string{{"Measure", "Tidemark", "Kafka", "Ratio", "Target", "Met"}}
	for _, m := range measures() {
		ours, haveOurs := r["tidemark"][m.key]
		theirs, haveTheirs := r["kafka"][m.key]
		if !haveOurs && !haveTheirs {
			continue
		}
		cells := []string{m.label, m.show(ours, haveOurs), m.show(theirs, haveTheirs), "", m.target(), ""}
		if haveOurs && haveTheirs {
			cells[3] = number(theirs/ours) + "×"
		}
		switch {
		case !haveOurs || m.target() == "":
		case m.limit > 0 && ours > m.limit, haveTheirs && theirs < ours*m.ratio:
			cells[5] = "no"
		case haveTheirs || m.ratio == 0:
			cells[5] = "yes"
		}
		lines = append(lines, cells)
	}
	return lines
}

func (m measure) show(value float64, measured bool) string {
	if !measured {
		return "-"
	}
	return strings.TrimSpace(number(value) + " " + m.unit)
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

func (r results) floorNotes() (notes []string) {
	for _, f := range []struct{ key, pieces string }{{"write16k.cpu", "16 KiB"}, {"write1m.cpu", "1 MiB"}} {
		floor, ok := r[floorSide][f.key]
		if !ok {
			continue
		}
		note := fmt.Sprintf("Floor in %s pieces: %s s of CPU per GiB to send, checksum and write three copies.", f.pieces, number(floor))
		for _, name := range []string{"Tidemark", "Kafka"} {
			if cpu, ok := r[strings.ToLower(name)][f.key]; ok {
				note += fmt.Sprintf(" %s uses %s× that.", name, number(cpu/floor))
			}
		}
		notes = append(notes, note)
	}
	return notes
}

func markdown(lines [][]string) string {
	var out strings.Builder
	for i, cells := range lines {
		fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | "))
		if i == 0 {
			out.WriteString("|---|--:|--:|--:|--:|---|\n")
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
