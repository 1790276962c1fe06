package status

import "time"

// DiagnoseRequest asks a node for what only an admin may see: sending it takes the
// right to alter the cluster. Releases of level 1 close the connection.
type DiagnoseRequest struct {
	// Profile is one of Profiles, or empty. That of the CPU takes Duration.
	Profile  string        `json:"profile,omitempty"`
	Duration time.Duration `json:"duration,omitempty"`
	Audit    bool          `json:"audit,omitempty"`
	// Report asks for the node's files of a bug report.
	Report bool `json:"report,omitempty"`
}

// Profiles lists the kinds of profile.
func Profiles() []string { return []string{"cpu", "heap", "goroutine"} }

// MaxProfileDuration bounds DiagnoseRequest.Duration.
const MaxProfileDuration = 5 * time.Minute

// Diagnosis answers a DiagnoseRequest.
type Diagnosis struct {
	ID      int32             `json:"id"`
	Profile []byte            `json:"profile,omitempty"` // in pprof's format
	Audit   []AuditEntry      `json:"audit,omitempty"`
	Report  map[string][]byte `json:"report,omitempty"` // by file name
}

// Outcome is how something that a user attempted ended.
type Outcome string

// The outcomes of an AuditEntry.
const (
	Done Outcome = "done"
	// Unknown is a change that may have been made: its answer did not come in time.
	Unknown     Outcome = "unknown"
	Refused     Outcome = "refused"
	LoginFailed Outcome = "login-failed"
)

// AuditEntry says who changed, or was refused, what.
type AuditEntry struct {
	Time    time.Time `json:"time"`
	Node    int32     `json:"node"`
	Outcome Outcome   `json:"outcome"`
	Client
	Host string `json:"host"`
	// Action is the name of a request or, for a login, its kind.
	Action string `json:"action"`
	// Resource is written as "Topic:orders".
	Resource string `json:"resource"`
	Detail   string `json:"detail,omitempty"`
	// Omitted counts the repeats that were left out before this entry.
	Omitted int64 `json:"omitted,omitempty"`
}
