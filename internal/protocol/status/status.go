// Package status holds the messages of Tidemark's own requests for what a node knows:
// NodeStatus, which the commands send, and the Inspect requests between nodes. A node
// answers from memory, so they work when the controllers are down.
package status

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Key is the request's API key. Sending it takes the right to describe the cluster.
const Key = apikey.NodeStatus

// Request says which of the costlier parts are wanted.
type Request struct {
	// Quorum has the node ask every controller, which takes up to a second.
	Quorum bool `json:"quorum,omitempty"`
	// Replicas lists those of the topics that the asker may describe.
	Replicas bool `json:"replicas,omitempty"`
	// Loads lists the same replicas' sizes and traffic.
	Loads bool `json:"loads,omitempty"`
	// Clients, Connections and Telemetry ask for the node's lists of those names.
	Clients     bool `json:"clients,omitempty"`
	Connections bool `json:"connections,omitempty"`
	Telemetry   bool `json:"telemetry,omitempty"`
}

// Node is one node's view.
type Node struct {
	ID         int32  `json:"id"`
	Broker     bool   `json:"broker"`
	Controller bool   `json:"controller"`
	ZooKeeper  bool   `json:"zookeeper,omitempty"` // the metadata is kept there
	Version    string `json:"version"`
	ClusterID  string `json:"clusterId"`
	// Level is the cluster level, and MaxLevel the highest that the node knows.
	// Releases of level 1 leave both out.
	Level    int16 `json:"level,omitempty"`
	MaxLevel int16 `json:"maxLevel,omitempty"`

	// Brokers are all that are registered, as the node last heard.
	Brokers  []Broker  `json:"brokers"`
	Dirs     []Dir     `json:"dirs,omitempty"`
	Quorum   *Quorum   `json:"quorum,omitempty"`
	Replicas []Replica `json:"replicas,omitempty"`
	Loads    []Load    `json:"loads,omitzero"`
	// Releases of level 1 leave these out. Rate is the sum over the Loads.
	Rate        *Traffic        `json:"rate,omitempty"`
	Clients     []ClientTraffic `json:"clients,omitzero"`
	Connections []Connection    `json:"connections,omitzero"`
	Telemetry   []Telemetry     `json:"telemetry,omitzero"`
	// DefaultMinISR is the one stored for the cluster, or 0. Like Disagreements, it
	// is told only to one who may describe the cluster's settings.
	DefaultMinISR int            `json:"defaultMinIsr,omitempty"`
	Disagreements []Disagreement `json:"disagreements,omitempty"`
	// WeakWriters lately wrote here with acks 0 or 1, to topics that the asker may describe.
	WeakWriters []WeakWriter `json:"weakWriters,omitempty"`
	// Bucket is set on a broker that has one. LeftOut are the topics that do not go to
	// it, of those that the asker may describe.
	Bucket  *Bucket  `json:"bucket,omitempty"`
	LeftOut []string `json:"leftOut,omitempty"`
	// Withheld says what the asker's rights keep from it. Releases of level 1 leave it out.
	Withheld []string `json:"withheld,omitempty"`
}

// Withheld says what a doctor cannot check for a user who may not describe all topics, or the cluster's settings.
func Withheld(principal string, seesAllTopics, seesSettings bool) (withheld []string) {
	if !seesAllTopics {
		withheld = append(withheld, fmt.Sprintf("any topic that %s lacks the right to Describe", principal))
	}
	if !seesSettings {
		withheld = append(withheld, fmt.Sprintf("the brokers' settings: %s lacks the right to DescribeConfigs on the cluster", principal))
	}
	return withheld
}

// Broker is a registered broker.
type Broker struct {
	ID           int32  `json:"id"`
	Address      string `json:"address,omitempty"` // on the listener that was asked
	Rack         string `json:"rack,omitempty"`
	Fenced       bool   `json:"fenced,omitempty"`
	ShuttingDown bool   `json:"shuttingDown,omitempty"`
	// MissingLogs counts the offline partitions that wait for a directory that it had.
	MissingLogs int   `json:"missingLogs,omitempty"`
	MaxLevel    int16 `json:"maxLevel,omitempty"`
}

// Dir is one of the node's log directories. Its sizes are in bytes.
type Dir struct {
	Path    string `json:"path"`
	Logs    int64  `json:"logs"`
	Total   int64  `json:"total"`
	Free    int64  `json:"free"`
	Full    bool   `json:"full,omitempty"`
	Problem string `json:"problem,omitempty"` // why it is offline
}

// Ask returns a node's view. Apache Kafka closes the connection in reply.
func Ask(ctx context.Context, node wire.Caller, req Request) (view Node, err error) {
	err = wire.CallJSON(ctx, node, Key, req, &view)
	return view, err
}

// WeakWriter is a client that was seen writing with acks 0 or 1.
type WeakWriter struct {
	ClientID string `json:"clientId"`
	Host     string `json:"host"`
	Topic    string `json:"topic"`
	Acks     int16  `json:"acks"`
}

// Compare orders by client id, host, topic and acks.
func (w WeakWriter) Compare(v WeakWriter) int {
	return cmp.Or(cmp.Compare(w.ClientID, v.ClientID), cmp.Compare(w.Host, v.Host), cmp.Compare(w.Topic, v.Topic), cmp.Compare(w.Acks, v.Acks))
}

// Disagreement is a cluster-wide setting on which brokers differ.
type Disagreement struct {
	Key     string `json:"key"`
	InForce string `json:"inForce"`
	// Statements has one entry for each value, such as "-1 on brokers 1, 2".
	Statements []string `json:"statements"`
}

func (d Disagreement) String() string {
	return fmt.Sprintf("%s is %s; %s applies on all", d.Key, strings.Join(d.Statements, ", but "), d.InForce)
}
