package remote

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyAnUncleanElectionCutsTheManifest(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(50)
		short, allowed := b.successor(1, 40), b.successor(3, 40, "unclean.leader.election.enable", "true")
		b.maintain()
		objects := len(b.objects(segmentSuffix))
		err := short.tryMaintain()
		b.want(strings.Contains(fmt.Sprint(err), "offsets 40 to 49, which the leader lacks although no unclean election"), "a short leader gave %v", err)

		b.lead(2)
		b.ok(b.tryMaintain())
		b.want(len(b.objects(segmentSuffix)) == objects, "the bucket has %q", b.objects(segmentSuffix))
		b.wantRange(0, 50)

		allowed.ok(allowed.tryMaintain())
		b.want(allowed.Manifest().Next == 40, "with the setting, the manifest ends at %d", allowed.Manifest().Next)
	})
}
