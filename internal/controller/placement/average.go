package placement

import (
	"math"
	"time"
)

// OperatorHold is how long automatic balancing leaves a replica where an operator put it.
const OperatorHold = time.Hour

// averagedChecks is over how many check intervals automatic balancing averages traffic, so that a burst moves nothing.
const averagedChecks = 6

// Averaging paces the moving averages of traffic that automatic balancing goes by.
type Averaging struct{ first, last time.Time }

// Sample notes that samples are taken now. It returns the time since the last ones, and
// the weight with which they enter the averages.
func (a *Averaging) Sample(now time.Time, checkInterval time.Duration) (elapsed time.Duration, weight float64) {
	if a.first.IsZero() {
		a.first, a.last = now, now
	}
	elapsed, a.last = now.Sub(a.last), now
	return elapsed, -math.Expm1(-elapsed.Seconds() / checkInterval.Seconds() / averagedChecks)
}

// Ready reports whether the averages cover enough time to act on.
func (a *Averaging) Ready(checkInterval time.Duration) bool {
	return a.last.Sub(a.first)/averagedChecks >= checkInterval
}
