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

// The bucket's copy has dropped a record for a later one, which the election loses.
func TestCopyOfATableHasEveryKeyOfAnUncleanLeader(t *testing.T) {
	run(t, func(b *broker) {
		b.addKeys(30)
		next := b.successor(1, 30, backedUpTable()...)
		next.state.Unclean = true
		b.purge("5")

		next.maintain()
		b.want(len(next.keys()) == 30, "the bucket has the keys %v", next.keys())

		// The old copy's purged offset must not hide a tombstone that the new one misses.
		next.purgeAfter("6", 12)
		b.want(!next.keys()["6"], "the bucket has a key that was deleted")
	}, backedUpTable()...)
}
