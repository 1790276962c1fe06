// Package scenarios has the end-to-end tests of replication, groups and transactions.
// Each holds with either controller: Raft by default, and a real
// ZooKeeper under the build tag "zookeeper".
//
// Unless a scenario says otherwise it has three brokers, three copies, min ISR 2
// and acks=all.
package scenarios
