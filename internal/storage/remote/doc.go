// Package remote keeps partitions' records in a bucket: tiered storage (KIP-405), and the backup
// of topics that are not tiered. docs/internals/tiering.md has the layout and the reasons.
//
// The bucket is the only catalogue. A partition's [Manifest] says which objects make up its log,
// and is replaced as a whole. Only a leader has a [Log], and only for one leader epoch:
//
//	commit.go     fences earlier leaders, loads the manifest, and replaces it
//	reconcile.go  fits the manifest to the leader's own log, and applies retention
//	upload.go     adds committed records to it
//	sweep.go      deletes the objects that it no longer names
//	read.go       serves fetches through cache.go; search.go finds records by time
//	restore.go    takes records back from the bucket
//
// # Locks
//
// Log.changing is held across requests, by whatever replaces the manifest. A manifest is immutable,
// so reads take no lock but the cache's, which is never held across I/O.
package remote
