package status

import "time"

// Quorum is one controller's view of the metadata quorum.
type Quorum struct {
	ClusterID string `json:"clusterId"`
	// Node is the controller whose view this is.
	Node int32 `json:"node"`
	// MaxLevel is the highest cluster level that Node knows. Releases of level 1 leave it out.
	MaxLevel int16 `json:"maxLevel,omitempty"`
	// Leader is the active controller, or -1.
	Leader int32 `json:"leader"`
	Epoch  int64 `json:"epoch"`
	// Committed is the sequence number after the last committed change.
	Committed int64 `json:"committed"`
	// Controllers are the members of the quorum, by id.
	Controllers []Member `json:"controllers"`
	// Brokers are those that follow the active controller, by id.
	Brokers []Member `json:"brokers,omitempty"`
}

// Member is a node that replicates the metadata.
type Member struct {
	ID        int32    `json:"id"`
	Directory [16]byte `json:"directory"`
	Address   string   `json:"address,omitempty"`
	// Learner is set while a new controller catches up, before it may vote.
	Learner bool `json:"learner,omitempty"`
	// Missing and MaxLevel are filled in by a node that has asked every controller:
	// whether this one failed to answer and, if not, the highest cluster level that it knows.
	Missing  bool  `json:"missing,omitempty"`
	MaxLevel int16 `json:"maxLevel,omitempty"`
	// End is the sequence number after the last change it holds, or -1 if
	// that is not known. Only the active controller knows it for all.
	End int64 `json:"end"`
	// Heard is when it last sent a message, and CaughtUp when it last held every change.
	Heard    time.Time `json:"heard,omitzero"`
	CaughtUp time.Time `json:"caughtUp,omitzero"`
}
