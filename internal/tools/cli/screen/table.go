package screen

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/table"
)

// Table prints rows in padded columns under a header, whose titles are
// separated by tabs. An empty cell shows as "-", so that awk can count columns.
func (s *Screen) Table(header string, rows [][]any) {
	t := table.NewWriter()
	t.SetStyle(table.Style{Box: table.BoxStyle{PaddingRight: "  "}})
	t.SuppressTrailingSpaces()
	var titles table.Row
	for title := range strings.SplitSeq(header, "\t") {
		titles = append(titles, cell(s.Bold(title)))
	}
	t.AppendHeader(titles)
	for _, row := range rows {
		cells := make(table.Row, len(row))
		for i, value := range row {
			cells[i] = cell(value)
		}
		t.AppendRow(cells)
	}
	s.write(t.Render() + "\n")
}

func cell(value any) string {
	styled, _ := value.(Styled)
	return styled.wrap(cmp.Or(Clean(fmt.Sprint(value)), "-"))
}

// Bytes returns a size as people read it, such as "38.6 MiB".
func Bytes(n int64) string { return humanize.IBytesN(uint64(max(n, 0)), 3) }
