package screen

import (
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	barCells = 20
	// logInterval is how often a Bar writes a line where it cannot redraw one.
	logInterval = 10 * time.Second
)

// Bar shows how far a long job has come: on a terminal as one line that is
// redrawn, and elsewhere as a plain line now and then.
type Bar struct {
	screen *Screen
	drawn  bool
	logged time.Time
}

// Bar returns a bar that has shown nothing yet.
func (s *Screen) Bar() *Bar { return &Bar{screen: s} }

// Show draws the bar filled to a fraction from 0 to 1, with text beside it.
func (b *Bar) Show(fraction float64, text string) {
	if !b.screen.styled {
		if time.Since(b.logged) >= logInterval {
			b.logged = time.Now()
			b.screen.Printf("%s\n", text)
		}
		return
	}
	filled := int(min(max(fraction, 0), 1) * barCells)
	line := []rune("[" + strings.Repeat("#", filled) + strings.Repeat("-", barCells-filled) + "] " + Clean(text))
	// A line that wraps cannot be drawn over.
	if f, ok := b.screen.w.(*os.File); ok {
		if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 1 {
			line = line[:min(len(line), width-1)]
		}
	}
	b.drawn = true
	b.screen.write("\r" + string(line) + "\x1b[K")
}

// Close takes the bar off the terminal.
func (b *Bar) Close() {
	if b.drawn {
		b.screen.write("\r\x1b[K")
	}
}
