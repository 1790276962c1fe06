package status

import "time"

// Client is a user and one of its client ids.
type Client struct {
	User     string `json:"user"`
	ClientID string `json:"clientId"`
}

// Other stands for the users or client ids beyond those that a broker counts apart.
const Other = "(other)"

// ClientTraffic is a client's total on one broker.
type ClientTraffic struct {
	Client
	Traffic
	// Throttled is how long quotas have had its connections wait.
	Throttled time.Duration `json:"throttledNanos,omitempty"`
}

// Connection is an open connection that has sent a request.
type Connection struct {
	Node     int32  `json:"node"`
	Listener string `json:"listener"`
	Address  string `json:"address"`
	ClientTraffic
	// Software and Version are what the client says that it is (KIP-511).
	Software string    `json:"software"`
	Version  string    `json:"version"`
	Opened   time.Time `json:"opened"`
	Requests int64     `json:"requests"`
	// FromNode is set once it has sent a request that only nodes may.
	FromNode bool `json:"fromNode,omitempty"`
}

// Telemetry is the latest push of a client instance (KIP-714).
type Telemetry struct {
	Node int32 `json:"node"`
	Client
	Instance string    `json:"instance"`
	Pushed   time.Time `json:"pushed"`
	Points   []Point   `json:"points"`
}

// Point is the value of a gauge or a sum.
type Point struct {
	Metric string `json:"metric"`
	// Topic is the attribute of that name. Labels has the others, as k1=v1,k2=v2.
	Topic  string  `json:"topic,omitempty"`
	Labels string  `json:"labels,omitempty"`
	Value  float64 `json:"value"`
}
