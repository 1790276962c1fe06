package status

import "time"

// Bucket is how a broker's requests to one object store have fared.
type Bucket struct {
	URL string `json:"url"`
	// Error is the latest failure of a kind of request that has not succeeded since,
	// and Failing how long ago the first of them was.
	Error   string        `json:"error,omitempty"`
	Failing time.Duration `json:"failing,omitempty"`
	// Delay is the longest that a request has lately waited for the store.
	Delay time.Duration `json:"delay,omitempty"`

	Requests     int64 `json:"requests"`
	Failures     int64 `json:"failures"`
	ReadBytes    int64 `json:"readBytes"`
	WrittenBytes int64 `json:"writtenBytes"`
}
