package status

import "time"

// Bucket is how a broker's requests to its object store have fared, and how far that trails.
type Bucket struct {
	URL string `json:"url"`
	// RestoreURL is another store that it may restore topics from.
	RestoreURL string `json:"restoreUrl,omitempty"`
	// Error is the latest failure of a kind of request that has not succeeded since,
	// and Failing how long ago the first of them was.
	Error   string        `json:"error,omitempty"`
	Failing time.Duration `json:"failing,omitempty"`
	// Delay is the longest that a request has lately waited for the store.
	Delay time.Duration `json:"delay,omitempty"`
	// Trailing is the age of the oldest record, offset or metadata that the broker has
	// yet to upload. Interval is what that should stay within.
	Trailing time.Duration `json:"trailing"`
	Interval time.Duration `json:"interval"`
	// LacksCredentials is set if the cluster has users, and the broker no key to encrypt them with.
	LacksCredentials bool `json:"lacksCredentials,omitempty"`
	// Restoring counts the restored partitions that it leads, and that still need their source's objects.
	Restoring int `json:"restoring,omitempty"`

	Requests     int64 `json:"requests"`
	Failures     int64 `json:"failures"`
	ReadBytes    int64 `json:"readBytes"`
	WrittenBytes int64 `json:"writtenBytes"`
}

const (
	// slowBucket is far above what a healthy store takes to start answering.
	slowBucket = 10 * time.Second
	// trailingGrace allows for an upload's own duration.
	trailingGrace = time.Minute
)

// Slow reports whether requests lately waited for long.
func (b *Bucket) Slow() bool { return b.Delay >= slowBucket }

// Behind reports whether the bucket trails by more than it should.
func (b *Bucket) Behind() bool { return b.Trailing-trailingGrace > b.Interval }
