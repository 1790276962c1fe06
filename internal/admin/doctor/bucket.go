package doctor

import (
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/config"
)

// bucket examines the backup of a cluster that has one.
func bucket(view *cluster.View) []Finding {
	first := slices.IndexFunc(view.Brokers, func(b *cluster.Broker) bool { return b.Bucket != nil })
	if first < 0 {
		return nil
	}
	trouble := Finding{
		Check: "bucket", Severity: Warning, Summary: "The bucket fails, is slow, or trails",
		Consequence: "The backup ages, disks fill with what is not uploaded, and reads of old records may fail.",
		Fix:         "Check the store, the brokers' credentials and the network to it. An open transaction also holds up its partitions' uploads.",
	}
	differs := Finding{
		Check: "bucket-differs", Severity: Critical, Summary: "The brokers do not all have the same bucket",
		Consequence: "A broker cannot read what the others have uploaded, and the backup is incomplete.",
		Fix:         "Give " + config.RemoteURLKey + " one value in every broker's file, and restart those that change.",
	}
	users := Finding{
		Check: "backup-lacks-users", Severity: Warning, Summary: "Users are left out of the backup",
		Consequence: "After a restore, their passwords would have to be set again.",
		Fix:         "Give " + config.RemoteEncryptionKey + " one value in every broker's file, and keep a copy of it elsewhere.",
	}
	reference := view.Brokers[first]
	for _, b := range view.Brokers {
		if problem := b.BucketProblem(); problem != "" {
			trouble.add(problem, showStatus)
		}
		switch {
		case b.Bucket == nil && !b.Down() && len(b.Dirs) > 0: // Without directories, it was not asked.
			differs.add(fmt.Sprintf("broker %d has none", b.ID), showStatus)
		case b.Bucket == nil:
		case !config.SameBucket(b.Bucket.URL, reference.Bucket.URL):
			differs.add(fmt.Sprintf("broker %d has %s, and broker %d has %s", b.ID, b.Bucket.URL, reference.ID, reference.Bucket.URL), showStatus)
		case b.Bucket.LacksCredentials:
			users.add(fmt.Sprintf("broker %d has no key to encrypt them with", b.ID), showStatus)
		}
	}
	return []Finding{trouble, differs, users, leftOut(view), restoring(view)}
}

func restoring(view *cluster.View) Finding {
	f := Finding{
		Check: "restore-needs-source", Severity: Warning, Summary: "Restored topics still need their source's objects",
		Consequence: "If those are deleted now, the restored records are lost.",
		Fix:         "Keep the source, and any " + config.RestoreURLKey + ", until the brokers have copied them.",
	}
	for _, b := range view.Brokers {
		if b.Bucket != nil && b.Bucket.Restoring > 0 {
			f.add(fmt.Sprintf("broker %d has yet to copy %d of its partitions", b.ID, b.Bucket.Restoring), "tidemark doctor")
		}
	}
	return f
}

func leftOut(view *cluster.View) Finding {
	f := Finding{
		Check: "backup-lacks-topics", Severity: Note, Summary: "Topics are left out of the backup",
		Consequence: "A restore would bring them back empty, or as they were when their uploads were turned off.",
		Fix:         "One setting covers every topic, except those that set it to false themselves, or have remote.log.copy.disable=true.",
	}
	for _, name := range view.LeftOut {
		if view.Topic(name) != nil { // A view lacks the topics that its reader may not see.
			f.add(name, "tidemark configs --alter --entity-type brokers --entity-default --add-config "+config.BackupKey+"=true")
		}
	}
	return f
}
