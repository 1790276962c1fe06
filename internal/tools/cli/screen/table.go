package screen

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Table prints rows in padded columns under a header, whose titles are
// separated by tabs. An empty cell shows as "-", so that awk can count columns.
func (s *Screen) Table(header string, rows [][]any) {
	var titles []any
	for title := range strings.SplitSeq(header, "\t") {
		titles = append(titles, s.Bold(title))
	}
	widths := make([]int, len(titles))
	cells := make([][]Styled, 0, len(rows)+1)
	for _, row := range append([][]any{titles}, rows...) {
		line := make([]Styled, len(row))
		for i, value := range row {
			line[i], _ = value.(Styled)
			if line[i].text = Clean(fmt.Sprint(value)); line[i].text == "" {
				line[i].text = "-"
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(line[i].text))
		}
		cells = append(cells, line)
	}
	var out strings.Builder
	for _, line := range cells {
		for i, cell := range line {
			out.WriteString(cell.wrap(cell.text))
			if i < len(line)-1 {
				out.WriteString(strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell.text)+2))
			}
		}
		out.WriteByte('\n')
	}
	s.write(out.String())
}

// Bytes returns a size as people read it, such as "1.5 GiB".
func Bytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1023.95; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}
