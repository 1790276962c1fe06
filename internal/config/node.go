package config

import (
	"math"
	"time"
)

const (
	// Forever is the duration of a limit that is switched off.
	Forever time.Duration = math.MaxInt64
	// Unlimited is the size or count of a limit that is switched off.
	Unlimited int64 = math.MaxInt64
)

// Node is the configuration of one node. Treat it as read-only.
type Node struct {
	ID                 int32
	Broker, Controller bool   // its roles; both on a cluster of one and with ZooKeeper
	ClusterID          string // the id to found a cluster with, or to insist on; usually empty
	Rack               string
	LogDirs            []string
	CordonedLogDirs    []string // take no new replicas; "*" means all
	MetadataDir        string   // holds the controller's log; the first of LogDirs by default

	Listeners           []Listener
	InterBrokerListener string            // a listener's name; empty on a node that is only a controller
	ControllerListeners []string          // names; the first is used to reach controllers
	Protocols           map[string]string // security protocol by listener name, also for other nodes' listeners

	// Migrating is set on the nodes of a cluster that is prepared to move from ZooKeeper to
	// Raft. A broker then has both ZooKeeper.Servers and Quorum.Voters. A voter, whose store
	// is Raft, has the ensemble's servers in MigrationServers instead.
	Migrating        bool
	MigrationServers []string

	Quorum       Quorum
	ZooKeeper    ZooKeeper
	Replication  Replication
	Log          Log
	Remote       Remote
	Topics       Topics
	Groups       Groups
	ShareState   ShareState
	Transactions Transactions
	Network      Network
	Security     Security
	HTTP         HTTP

	layers layers // the text that the fields came from
	topic  *Topic // of a topic with no overrides
}

// Listener is one named address that a node serves.
type Listener struct {
	Name       string // upper case
	Protocol   string // Plaintext, SSL, SASLPlaintext or SASLSSL
	Bind       string // host:port; an empty host means every interface
	Advertised string // host:port; port 0 stands for the port that Bind gets
}

// Security protocols of a listener.
const (
	Plaintext     = "PLAINTEXT"
	SSL           = "SSL"
	SASLPlaintext = "SASL_PLAINTEXT"
	SASLSSL       = "SASL_SSL"
)

// Voter is a controller that takes part in founding the quorum.
type Voter struct {
	ID      int32
	Address string // host:port
}

// Quorum says how controllers find each other and how they watch brokers.
type Quorum struct {
	// Voters are the first voters. With BootstrapServers and no Voters, the
	// node joins a cluster and never founds one.
	Voters           []Voter
	BootstrapServers []string
	// FormattedVoters are the first voters that `kafka-storage format` was given, if there
	// are no Voters. Unlike those, they never override a controller's stored address.
	FormattedVoters []Voter
	AutoJoin        bool // a controller that is no voter asks to become one

	ElectionTimeout   time.Duration
	RequestTimeout    time.Duration
	SessionTimeout    time.Duration // a silent broker is fenced after this long
	HeartbeatInterval time.Duration
	FastFailover      bool  // none of the election timeout, session timeout and heartbeat interval is stated
	SnapshotBytes     int64 // bytes of metadata log between snapshots
}

// ZooKeeper locates the ensemble that holds the metadata in place of Raft.
type ZooKeeper struct {
	Servers           []string // host:port; empty unless ZooKeeper is in use
	Chroot            string   // empty, or a path that starts with a slash
	SessionTimeout    time.Duration
	ConnectionTimeout time.Duration
	SetACL            bool
	TLS               bool   // its stores are in Node.Raw("zookeeper.ssl.")
	Digest            string // user:password
}

// Replication tunes leaders, followers and the balance between brokers.
type Replication struct {
	LagTimeMax              time.Duration
	StalledFollowerDeadline time.Duration
	FetchWait               time.Duration
	FetchBackoff            time.Duration
	FetchMaxBytes           int // per partition
	FetchResponseMaxBytes   int
	Fetchers                int // connections to each leader
	SocketTimeout           time.Duration
	RackAwareReads          bool

	LeaderThrottle   int64 // bytes per second, or Unlimited
	FollowerThrottle int64
	LogDirThrottle   int64

	ControlledShutdown     bool
	AutoLeaderRebalance    bool
	ImbalanceCheckInterval time.Duration
	AutoBalance            AutoBalance
}

// Log holds the storage settings that belong to the node, not to a topic.
type Log struct {
	RetentionCheckInterval time.Duration
	MaxOpenFiles           int           // 0 leaves the choice to storage
	ScrubRate              int64         // bytes per second; 0 turns the scrub off
	ScrubInterval          time.Duration // between the starts of two passes
	MaxDecompressedBytes   int           // of one batch; Topic.MaxDecompressedBytes may be lower

	CleanerEnable      bool
	CleanerBackoff     time.Duration
	CleanerBufferBytes int64
	CleanerRate        int64 // bytes per second, or Unlimited

	ProducerIDExpiration time.Duration
	MaxProducers         int // remembered by one partition
}

// Topics governs the creation and deletion of topics.
type Topics struct {
	AutoCreate        bool
	DeleteEnable      bool
	Partitions        int32
	ReplicationFactor int16
	MaxPartitions     int // in the whole cluster
}

// Groups configures the group coordinator and its topic.
type Groups struct {
	OffsetsPartitions        int32
	OffsetsReplicationFactor int16 // 1 by default on a cluster of one
	OffsetsSegmentBytes      int64
	OffsetsRetention         time.Duration
	OffsetsRetentionStated   bool // if not, an offset also stays until its record is deleted
	OffsetsRetentionCheck    time.Duration
	CommitTimeout            time.Duration
	MetadataMaxBytes         int
	MaxGroups                int // on one coordinator partition

	Protocols             []string // of "classic", "consumer" and "streams"
	MinSessionTimeout     time.Duration
	MaxSessionTimeout     time.Duration
	InitialRebalanceDelay time.Duration
	MaxSize               int

	ConsumerMaxSize         int
	ConsumerAssignors       []string // of "uniform" and "range"; the first is the default
	ConsumerMigrationPolicy string   // "bidirectional", "upgrade", "downgrade" or "disabled"

	ShareMaxSize         int
	ShareMaxSessions     int // on one broker
	StreamsMaxSize       int
	DeadLetterPrefix     string
	DeadLetterAutoCreate bool

	// Defaults applies to a group without overrides. An override stays within the other two.
	Defaults, lowest, highest Group
}

// ShareState configures the share coordinator and its topic.
type ShareState struct {
	Partitions        int32
	ReplicationFactor int16 // 1 by default on a cluster of one
	MinISR            int
	SegmentBytes      int64
	WriteTimeout      time.Duration
}

// Transactions configures the transaction coordinator and its topic.
type Transactions struct {
	Partitions        int32
	ReplicationFactor int16 // 1 by default on a cluster of one
	MinISR            int
	SegmentBytes      int64
	MaxTimeout        time.Duration
	IDExpiration      time.Duration
	VerifyPartitions  bool
	MaxIDs            int // on one coordinator partition
}

// Network bounds what connections may cost.
type Network struct {
	MaxRequestBytes            int
	MaxInFlightBytes           int64 // per node
	MaxConnectionInFlightBytes int64
	SendBufferBytes            int // 0 leaves it to the operating system
	ReceiveBufferBytes         int
	MaxConnections             int
	MaxConnectionsPerIP        int
	MaxConnectionsByHost       map[string]int // overrides MaxConnectionsPerIP
	IdleTimeout                time.Duration
	RequestTimeout             time.Duration // of requests that this node sends

	FetchMaxBytes        int
	FetchSessions        int
	DescribePartitions   int // in one DescribeTopicPartitions reply
	MaxRequestPartitions int // named in one request
}

// Security holds the settings that apply to every listener. Those of TLS and
// SASL, which a listener can override, come from Node.ListenerSettings.
type Security struct {
	Authorizer           bool     // ACLs are enforced
	SuperUsers           []string // such as "User:admin"
	AllowIfNoACL         bool
	InterBrokerMechanism string
	ControllerMechanism  string
	JAASFile             string // its KafkaServer section stands in for sasl.jaas.config

	AuthenticationTimeout     time.Duration
	FailedAuthenticationDelay time.Duration
	MaxUnauthenticatedBytes   int

	QuotaWindow  time.Duration
	QuotaWindows int
}

// HTTP configures the console, the metrics, the health endpoints and the schema registry.
type HTTP struct {
	Listen       string   // host:port; empty turns them off
	TLS          bool     // with Node.ListenerSettings("HTTP")
	AllowedHosts []string // further names by which browsers may reach the console
	// SchemaRegistry is the host:port of its REST API; empty turns it off.
	SchemaRegistry string
}

// Standalone reports whether the node is a declared cluster of one: it names
// neither ZooKeeper nor any controller.
func (n *Node) Standalone() bool {
	q := n.Quorum
	return len(n.ZooKeeper.Servers) == 0 && len(q.BootstrapServers) == 0 && len(q.Voters) == 0
}

// Listener returns the listener of that name.
func (n *Node) Listener(name string) (Listener, bool) {
	for _, l := range n.Listeners {
		if l.Name == name {
			return l, true
		}
	}
	return Listener{}, false
}
