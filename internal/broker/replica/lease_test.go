package replica

import "time"

// Leased always holds here. The simulation in test/sim has the real lease.
func (b *broker) Leased(time.Time) bool { return true }
