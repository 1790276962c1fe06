// Package apikey is the table of Tidemark's own requests, which share Kafka's
// framing and have keys from 10000. A node serves a request only as its row says,
// and does not start with one that has no row. Each group of keys below names where
// its messages are defined.
package apikey

import "slices"

// The keys. Nodes of different releases talk to each other, so a key never changes
// and is never used again.
const (
	// From a broker to a controller: controller/quorum.
	LocateController    = 10000
	RegisterBroker      = 10001
	BrokerHeartbeat     = 10002
	FollowMetadata      = 10003
	ForwardToController = 10004
	ReportToController  = 10005
	ShutDownBroker      = 10006
	DescribeControllers = 10007

	// From a controller to a broker: controller/quorum.
	ProbeBroker = 10008

	// Between controllers: controller/raft.
	RaftMessages    = 10015
	GreetController = 10016
	JoinQuorum      = 10017

	// Between brokers: broker/replica.
	Replicate   = 10020
	ReadBatches = 10025

	// From an operator's commands: protocol/status.
	NodeStatus = 10040
	Diagnose   = 10041

	// From `tidemark controllers recover` and `take-back`, which log in as the node that they run on: node.
	DumpMetadata  = 10050
	TakeBackTopic = 10051

	// From the console of another node: protocol/status.
	InspectEvents    = 10060
	InspectSummary   = 10061
	InspectCopies    = 10062
	InspectGroups    = 10063
	InspectPositions = 10064
	InspectRecords   = 10065

	// From `tidemark mirror`: import.go.
	ReserveProducerIDs = 10080
	Import             = 10081

	// From `tidemark dev`, to the process that runs its cluster: tools/dev.
	DevControl = 10100

	// From a broker to the leader of the schema registry's topic: registry/service.
	FetchSchemas  = 10120
	ChangeSchemas = 10121

	// From `tidemark schemas`, `produce` and `consume`: schemas.go.
	SchemaRegistry = 10122

	// Between brokers, for share groups: broker/share.
	ReadShareState   = 10160
	ChangeShareState = 10161
	ClaimShareState  = 10162
	WriteShareState  = 10163
	ShareProgress    = 10164
	WriteDeadLetters = 10165
)

// Listeners is a set of the roles that a listener can have. One may have several.
// The empty set is for a request that no node serves.
type Listeners uint8

const (
	// Broker is every listener of a broker but those in controller.listener.names.
	Broker Listeners = 1 << iota
	// InterBroker is the one of those that inter.broker.listener.name picks.
	InterBroker
	// Controller is a listener in controller.listener.names. With ZooKeeper there
	// is none, and the inter-broker listener has the role.
	Controller
)

// Sender is who may send a request.
type Sender uint8

const (
	// Node is another node of the cluster. Anybody else's connection is closed.
	Node Sender = iota
	// Client is whoever the listener lets in. The handler checks the ACLs.
	Client
)

// Request is one row of the table.
type Request struct {
	Key       int16
	Name      string
	Listeners Listeners
	Sender    Sender
}

// All returns the table, in the order of the keys.
func All() []Request {
	return []Request{
		{LocateController, "LocateController", Controller, Node},
		{RegisterBroker, "RegisterBroker", Controller, Node},
		{BrokerHeartbeat, "BrokerHeartbeat", Controller, Node},
		{FollowMetadata, "FollowMetadata", Controller, Node},
		{ForwardToController, "ForwardToController", Controller, Node},
		{ReportToController, "ReportToController", Controller, Node},
		{ShutDownBroker, "ShutDownBroker", Controller, Node},
		{DescribeControllers, "DescribeControllers", Controller, Node},

		{ProbeBroker, "ProbeBroker", InterBroker, Node},

		{RaftMessages, "RaftMessages", Controller, Node},
		{GreetController, "GreetController", Controller, Node},
		{JoinQuorum, "JoinQuorum", Controller, Node},

		{Replicate, "Replicate", InterBroker, Node},
		{ReadBatches, "ReadBatches", InterBroker, Node},

		{NodeStatus, "NodeStatus", Broker | Controller, Client},
		{Diagnose, "Diagnose", Broker | Controller, Client},

		{DumpMetadata, "DumpMetadata", InterBroker | Controller, Node},
		{TakeBackTopic, "TakeBackTopic", InterBroker, Node},

		{InspectEvents, "InspectEvents", InterBroker | Controller, Node},
		{InspectSummary, "InspectSummary", InterBroker, Node},
		{InspectCopies, "InspectCopies", InterBroker, Node},
		{InspectGroups, "InspectGroups", InterBroker, Node},
		{InspectPositions, "InspectPositions", InterBroker, Node},
		{InspectRecords, "InspectRecords", InterBroker, Node},

		{ReserveProducerIDs, "ReserveProducerIds", Broker, Client},
		{Import, "Import", Broker, Client},

		{DevControl, "DevControl", 0, Client},

		{FetchSchemas, "FetchSchemas", InterBroker, Node},
		{ChangeSchemas, "ChangeSchemas", InterBroker, Node},
		{SchemaRegistry, "SchemaRegistry", Broker, Client},

		{ReadShareState, "ReadShareState", InterBroker, Node},
		{ChangeShareState, "ChangeShareState", InterBroker, Node},
		{ClaimShareState, "ClaimShareState", InterBroker, Node},
		{WriteShareState, "WriteShareState", InterBroker, Node},
		{ShareProgress, "ShareProgress", InterBroker, Node},
		{WriteDeadLetters, "WriteDeadLetters", InterBroker, Node},
	}
}

// Lookup returns the row of a key.
func Lookup(key int16) (Request, bool) {
	table := All()
	if i := slices.IndexFunc(table, func(r Request) bool { return r.Key == key }); i >= 0 {
		return table[i], true
	}
	return Request{}, false
}
