package cluster

import (
	"fmt"
	"strings"
	"time"
)

// BucketProblem says what is wrong between the broker and its bucket, or nothing.
func (b *Broker) BucketProblem() string {
	switch h := b.Bucket; {
	case h == nil || b.Down():
	case h.Error != "":
		return fmt.Sprintf("Broker %d has trouble with its bucket, which trails by %s: %s.", b.ID, h.Trailing.Round(time.Second), strings.TrimSuffix(h.Error, "."))
	case h.Slow():
		return fmt.Sprintf("The bucket is slow: broker %d has waited %s for an answer.", b.ID, h.Delay.Round(time.Second))
	case h.Behind():
		return fmt.Sprintf("The bucket trails broker %d by %s, and should by at most %s.", b.ID, h.Trailing.Round(time.Second), h.Interval)
	}
	return ""
}
