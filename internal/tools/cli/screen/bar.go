package screen

import (
	"sync"
	"time"

	"github.com/jedib0t/go-pretty/v6/progress"
)

const (
	barSteps = 1000
	// logInterval is how often a Bar writes a line where it cannot redraw one.
	logInterval = 10 * time.Second
)

// Bar shows how far a long job has come: on a terminal as one line that is
// redrawn, and elsewhere as a plain line now and then.
type Bar struct {
	screen  *Screen
	tracker *progress.Tracker // nil until something is drawn
	drawing sync.WaitGroup
	logged  time.Time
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
	if b.tracker == nil {
		b.tracker = &progress.Tracker{Total: barSteps, AutoStopDisabled: true}
		w := progress.NewWriter()
		w.SetOutputWriter(b.screen.w)
		w.SetAutoStop(true)
		w.Style().Visibility = progress.StyleVisibility{Tracker: true}
		w.Style().Options.DoneString = ""
		w.Style().Options.Separator = " "
		w.AppendTracker(b.tracker)
		defer b.drawing.Go(w.Render)
	}
	b.tracker.UpdateMessage(Clean(text))
	b.tracker.SetValue(int64(fraction * barSteps))
}

// Close stops the drawing, and leaves the last text on the terminal.
func (b *Bar) Close() {
	if b.tracker != nil {
		b.tracker.MarkAsDone()
		b.drawing.Wait()
	}
}
