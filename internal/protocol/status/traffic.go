package status

// Traffic is what clients write and read, as a total or per second. Replication is not in it.
type Traffic struct {
	BytesIn   int64 `json:"bytesIn,omitempty"`
	BytesOut  int64 `json:"bytesOut,omitempty"`
	RecordsIn int64 `json:"recordsIn,omitempty"`
	// RecordsOut counts offsets, so it includes those that compaction has emptied.
	RecordsOut int64 `json:"recordsOut,omitempty"`
}

// Plus returns the sum of the two.
func (t Traffic) Plus(u Traffic) Traffic {
	return Traffic{t.BytesIn + u.BytesIn, t.BytesOut + u.BytesOut, t.RecordsIn + u.RecordsIn, t.RecordsOut + u.RecordsOut}
}

// Minus returns what was added since an earlier total.
func (t Traffic) Minus(u Traffic) Traffic {
	return Traffic{t.BytesIn - u.BytesIn, t.BytesOut - u.BytesOut, t.RecordsIn - u.RecordsIn, t.RecordsOut - u.RecordsOut}
}

// Load is a replica's size, and the traffic that it served. Only a leader is written
// to, so a partition's traffic is the sum over its replicas. Releases of level 1 report none.
type Load struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Bytes     int64  `json:"bytes"`
	Dir       string `json:"dir,omitempty"`
	MovingTo  string `json:"movingTo,omitempty"`
	// Total counts from when the broker opened the replica.
	Total Traffic `json:"total,omitzero"`
	// Rate is per second: a moving average over about a minute, like Kafka's OneMinuteRate.
	Rate Traffic `json:"rate,omitzero"`
}
