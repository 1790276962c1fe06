// Package inspect gathers what the console and the metrics show.
//
// Every node runs a Node, which keeps its recent events and traffic, and answers
// other nodes' questions about its replicas, groups and records. A Cluster puts
// those questions to all nodes, so that any one can show the whole. It asks with
// the node's own rights: its caller must hold back what a user may not see.
//
// The timeline, the samples and a Cluster's connections each have a private
// lock, and none is held across I/O.
package inspect
