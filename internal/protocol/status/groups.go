package status

// ShareGroup is the Type of a share group.
const ShareGroup = "share"

// Group is a group and how far it has read.
type Group struct {
	ID          string        `json:"id"`
	State       string        `json:"state"`
	Type        string        `json:"type"`
	Coordinator int32         `json:"coordinator"`
	Members     []GroupMember `json:"members"`
	Commits     []Commit      `json:"commits"`
	// Problem says why some of its members or commits are missing.
	Problem string `json:"problem,omitempty"`
	// Unlisted is set in an entry that is no group. It says why some groups are missing from the list.
	Unlisted string `json:"unlisted,omitempty"`
}

// GroupMember is one of a group's consumers.
type GroupMember struct {
	ID       string `json:"id"`
	ClientID string `json:"clientId"`
	Host     string `json:"host"`
	// Assigned has its partitions, by topic.
	Assigned     map[string][]int32 `json:"assigned,omitempty"`
	*MemberTasks                    // only in a streams group
}

// NoCommit is the offset of a group in a partition where it has committed none.
const NoCommit = -1

// Commit is a group's offset in a partition. In a share group, Offset is the first
// unfinished one, and Lag counts only those that are not finished.
type Commit struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	ConsumerLag
	*ShareCounts // only in a share group
}

// ConsumerLag is how far an offset is behind the high watermark. End, Lag and Seconds are -1 if not known.
type ConsumerLag struct {
	End int64 `json:"end"`
	// Lag is the offsets from the commit to End, as in Kafka's tools. With NoCommit, it is all that the log holds.
	Lag int64 `json:"lag"`
	// Missed is those of Lag that were deleted before the group got to them.
	Missed int64 `json:"missed,omitempty"`
	// Seconds is the age of the next record to read.
	Seconds float64 `json:"seconds"`
}

// UnknownLag is for a partition whose leader has not answered.
func UnknownLag() ConsumerLag { return ConsumerLag{End: -1, Lag: -1, Seconds: -1} }

// LagOf returns the lag of a commit in a log, without Seconds. The console,
// the metrics and `tidemark groups` all take their figures from it.
func LagOf(committed, start, end int64) ConsumerLag {
	if committed < 0 {
		committed = start
	}
	return ConsumerLag{End: end, Lag: max(0, end-committed), Missed: max(0, min(start, end)-committed)}
}
