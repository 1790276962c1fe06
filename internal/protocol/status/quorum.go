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
	// Empty says that Node has no metadata log.
	Empty bool `json:"empty,omitempty"`
	// Silence is filled in by a broker: how long ago an active controller last answered its
	// heartbeat, or 0 if none has.
	Silence time.Duration `json:"silence,omitempty"`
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
	// Unreachable says why the controller whose view this is cannot reach it at Address.
	Unreachable string `json:"unreachable,omitempty"`
	// Missing, Empty and MaxLevel are filled in by a node that has asked every controller:
	// whether this one failed to answer and, if not, whether it has no metadata log, and
	// the highest cluster level that it knows.
	Missing  bool  `json:"missing,omitempty"`
	Empty    bool  `json:"empty,omitempty"`
	MaxLevel int16 `json:"maxLevel,omitempty"`
	// End is the sequence number after the last change it holds, or -1 if
	// that is not known. Only the active controller knows it for all.
	End int64 `json:"end"`
	// Heard is when it last sent a message, and CaughtUp when it last held every change.
	Heard    time.Time `json:"heard,omitzero"`
	CaughtUp time.Time `json:"caughtUp,omitzero"`
}
