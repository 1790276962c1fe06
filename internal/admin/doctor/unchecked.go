package doctor

import (
	"fmt"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// Unchecked says what a view lacks, so that the absence of a finding is not taken for an all-clear.
func Unchecked(view *cluster.View) (unchecked []string) {
	for _, b := range view.Brokers {
		if b.Down() {
			unchecked = append(unchecked, fmt.Sprintf("the disks and the clients of broker %d: it is down", b.ID))
		} else if len(b.Dirs) == 0 {
			unchecked = append(unchecked, fmt.Sprintf("the disks and the clients of broker %d: it did not tell of them", b.ID))
		}
	}
	if view.Controller < 0 {
		unchecked = append(unchecked, "whether the leaders and the in-sync replicas are current: there is no active controller")
	}
	return unchecked
}
