package main

import (
	"fmt"
	"html"
	"math"
)

// The chart's layout, in pixels.
const (
	chartWidth  = 860
	chartTop    = 64
	barPitch    = 20
	labelsEnd   = 310
	parity      = 360 // Where a ratio of 1 lies.
	perTenTimes = 170
)

const chartStyle = `<style>
text{font:12px system-ui,sans-serif;fill:#1f2328}.title{font-size:15px;font-weight:600}
.page{fill:#fff}.grid{stroke:#d0d7de}.target{stroke:#1f2328;stroke-width:2}.met{fill:#3b8fd4}.missed{fill:#e39a3b}
@media (prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}.grid{stroke:#30363d}.target{stroke:#e6edf3}}
</style>
`

// position places a ratio on the logarithmic axis.
func position(ratio float64) float64 {
	return parity + perTenTimes*math.Log10(min(max(ratio, 0.55), 300))
}

// chart draws, as SVG, each ratio that has a target.
func (r results) chart() []byte {
	var bars []byte
	y := chartTop
	for _, m := range measures() {
		ours, theirs := r.Sides[ourSide][m.key], r.Sides[theirSide][m.key]
		if m.ratio > 0 && ours > 0 && theirs > 0 {
			bars = appendBar(bars, y, m, theirs/ours, r.verdict(m))
			y += barPitch
		}
	}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" role="img">`+"\n%s", chartWidth, y+12, chartStyle)
	svg = append(svg, `<rect class="page" width="100%" height="100%"/>
<text class="title" x="16" y="26">Times better than Kafka (a tick marks the target)</text>
`...)
	for _, ratio := range []float64{1, 2, 5, 10, 20, 50, 100, 200} {
		svg = fmt.Appendf(svg, `<path class="grid" d="M%.0f %dV%d"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%g×</text>`+"\n",
			position(ratio), chartTop-6, y, chartTop-12, ratio)
	}
	return append(append(svg, bars...), "</svg>\n"...)
}

func appendBar(svg []byte, y int, m measure, ratio float64, verdict string) []byte {
	end, target, value := position(ratio), position(m.ratio), number(ratio)+"×"
	if verdict == missed {
		value += ", " + missed
	}
	svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelsEnd, y+12, html.EscapeString(m.label))
	svg = fmt.Appendf(svg, `<rect class="%s" x="%.0f" y="%d" width="%.0f" height="14"/>`, verdict, min(end, parity), y+1, math.Abs(end-parity))
	svg = fmt.Appendf(svg, `<path class="target" d="M%.0f %dv16"/>`, target, y)
	return fmt.Appendf(svg, `<text x="%.0f" y="%d">%s</text>`+"\n", max(end, target)+6, y+12, value)
}
