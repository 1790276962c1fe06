package replica

import (
	"slices"
	"time"
)

const (
	minWindow = 1 << 20
	maxWindow = 32 << 20
	// A response counts for at least minCharge bytes, which bounds how many are in flight.
	minCharge = 1 << 10
	// A window is sent in at least this many responses, so that none holds up the next for long.
	responsesPerWindow = 16

	// Below distantRoundTrip, waiting for a request costs less than the extra responses
	// would: what is appended meanwhile shares the next.
	distantRoundTrip = time.Millisecond
	// A queue shorter than minQueue cannot be told from a busy processor.
	minQueue = 5 * time.Millisecond
	// A window that has had to shrink grows slowly for this many round trips.
	cautiousRounds = 16
	// A link is taken to have become longer once it has seemed so for remeasureAfter.
	remeasureAfter = time.Second
)

// lane is a kind of response. Each has a window to itself, so neither can shut the other out.
type lane int

const (
	liveLane    lane = iota // partitions that keep up
	backlogLane             // those that catch up, or whose last turn left records behind
	lanes
)

// window bounds the bytes that a session has sent and its follower has not yet received.
//
// It finds the link's size from delay, as TCP Vegas does: it grows while it is full and
// responses meet no queue, and shrinks to what the link delivers when they do. Bytes
// beyond that would only wait in buffers, ahead of other partitions' commits.
// It is a pure state machine, and no rule of safety depends on it.
type window struct {
	size     int
	flights  []flight // oldest first
	inFlight [lanes]int
	received int64 // how many responses have left flights

	roundTrip time.Duration // without any queue; 0 until it is known
	jitter    time.Duration // how much longer than that a response alone on the link tends to take
	// The shortest round trip of a response since the link began to seem longer.
	longer      time.Duration
	longerSince time.Time

	round    round
	cautious int // round trips for which it still grows slowly
}

// flight is a response on its way.
type flight struct {
	sent  time.Time
	lane  lane
	bytes int
	alone bool // nothing was in flight before it
}

// round is what is seen during one round trip.
type round struct {
	began     time.Time
	endsAfter int64 // it ends when more responses than this have been received
	shortest  time.Duration
	delivered [lanes]int
	filled    bool
}

func newWindow() window { return window{size: minWindow} }

// distant reports whether it pays to send ahead of the follower's requests.
func (w *window) distant() bool { return w.roundTrip >= distantRoundTrip }

func (w *window) hasRoom(l lane) bool { return w.inFlight[l] < w.size }

// responseBytes returns how much to put in a response that is sent ahead.
func (w *window) responseBytes() int { return w.size / responsesPerWindow }

func (w *window) sent(l lane, bytes int, now time.Time) {
	bytes = max(bytes, minCharge)
	w.flights = append(w.flights, flight{sent: now, lane: l, bytes: bytes, alone: len(w.flights) == 0})
	w.inFlight[l] += bytes
	w.round.filled = w.round.filled || !w.hasRoom(l)
}

// acked takes in a follower's receipt, and reports whether it is a possible one.
func (w *window) acked(r receipt, now time.Time) bool {
	n := r.responses - w.received
	if n <= 0 || n > int64(len(w.flights)) {
		return n == 0
	}
	for _, f := range w.flights[:n] {
		w.inFlight[f.lane] -= f.bytes
		w.round.delivered[f.lane] += f.bytes
	}
	last := w.flights[n-1]
	w.flights, w.received = slices.Delete(w.flights, 0, int(n)), r.responses

	took := max(now.Sub(last.sent)-r.delay, time.Nanosecond)
	w.measure(took, last.alone, now)
	if w.round.shortest == 0 || took < w.round.shortest {
		w.round.shortest = took
	}
	if w.received > w.round.endsAfter {
		w.resize(now)
		w.round = round{began: now, endsAfter: w.received + int64(len(w.flights))}
	}
	return true
}

// measure keeps roundTrip at the shortest that the link has lately allowed, and jitter up to date.
func (w *window) measure(took time.Duration, alone bool, now time.Time) {
	if alone {
		w.jitter += (min(max(took-w.roundTrip, 0), w.roundTrip) - w.jitter) / 4
	}
	switch {
	case w.roundTrip == 0 || took <= w.roundTrip:
		w.roundTrip, w.longer = took, 0
	case !alone && w.size > minWindow: // The window may be to blame.
	case w.longer == 0:
		w.longer, w.longerSince = took, now
	case now.Sub(w.longerSince) < remeasureAfter:
		w.longer = min(w.longer, took)
	default:
		w.roundTrip, w.longer = min(w.longer, took), 0
	}
}

// resize acts on a round that is over. It aims at a queue of a sixteenth to an eighth of the round
// trip, or more where jitter would pass for one.
func (w *window) resize(now time.Time) {
	queue, limit := w.round.shortest-w.roundTrip, max(w.roundTrip/8, minQueue, 3*w.jitter)
	switch {
	case queue > limit && w.size > minWindow:
		share := float64(w.roundTrip+limit/2) / float64(max(now.Sub(w.round.began), w.round.shortest))
		delivered := float64(slices.Max(w.round.delivered[:]))
		w.size, w.cautious = min(w.size, int(share*delivered)), cautiousRounds
	case queue > limit/2 || !w.round.filled || !w.distant():
	case w.cautious > 0:
		w.size, w.cautious = w.size+w.size/32, w.cautious-1
	default:
		w.size *= 2
	}
	w.size = min(max(w.size, minWindow), maxWindow)
}
