package status

import "time"

// Role is what a replica is doing.
type Role string

// The roles of a replica.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
	// Waiting is a replica with no leader to follow, or with damage to repair.
	Waiting Role = "waiting"
	// Offline is a replica whose log directory has failed.
	Offline Role = "offline"
)

// Replica describes one replica of a partition.
type Replica struct {
	Topic       string   `json:"topic"`
	TopicID     [16]byte `json:"-"`
	Partition   int32    `json:"partition"`
	Role        Role     `json:"role"`
	LeaderEpoch int32    `json:"leaderEpoch"`

	Start         int64 `json:"start"`
	End           int64 `json:"end"`
	Flushed       int64 `json:"flushed"`
	HighWatermark int64 `json:"highWatermark"`
	LastStable    int64 `json:"lastStable"`
	Bytes         int64 `json:"bytes"`
	// StartUnknown is set if only the bucket can tell where a tiered log starts. Start is then the local one.
	StartUnknown bool `json:"startUnknown,omitempty"`

	Dir      string `json:"dir,omitempty"`
	MovingTo string `json:"movingTo,omitempty"`
	// Problem says why the replica is offline, damaged or refusing to follow.
	Problem string `json:"problem,omitempty"`
	// Followers is set on the leader.
	Followers []FollowerProgress `json:"followers,omitempty"`
	// Remote is set on the leader of a partition that is tiered, backed up or being restored.
	Remote *Remote `json:"remote,omitempty"`
}

// FollowerProgress is the leader's view of another replica.
type FollowerProgress struct {
	Broker int32 `json:"broker"`
	// End and Lag, which is in records, are -1 until it reports in this epoch.
	End       int64 `json:"end"`
	Lag       int64 `json:"lag"`
	Connected bool  `json:"connected"`
	InSync    bool  `json:"inSync"`
	// Since is when it joined or left the ISR, or else when the epoch began.
	Since time.Time `json:"since"`
	// CaughtUp is when it last had every record, if it lags and that is known.
	CaughtUp time.Time `json:"caughtUp,omitzero"`
}
