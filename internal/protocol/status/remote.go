package status

import "time"

// Remote is a leader's view of its partition's records in the bucket.
type Remote struct {
	// Start and End bound the offsets in the bucket. Both are -1 until the leader has read its manifest.
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	Bytes int64 `json:"bytes"`
	// LocalStart is the first offset on the leader's disk.
	LocalStart int64 `json:"localStart"`
	// PendingBytes is about how much awaits its upload. None of that arrived before PendingSince,
	// which is zero if there is none.
	PendingBytes int64     `json:"pendingBytes"`
	PendingSince time.Time `json:"pendingSince,omitzero"`
	// Problem says why uploads, a restore or reads of old records fail.
	Problem string `json:"problem,omitempty"`
	// Restored is set while the topic is being restored, once every in-sync replica has reached
	// RestoreEnd. That is -1 until it is known.
	Restored   bool  `json:"restored,omitempty"`
	RestoreEnd int64 `json:"restoreEnd,omitempty"`
	// RestoreFailed is set if the restore can never finish, and the topic must be deleted. Problem says why.
	RestoreFailed bool `json:"restoreFailed,omitempty"`
}
