// Package scenarios tells, as end-to-end tests, the stories that Tidemark must
// live up to. Each holds with either controller: Raft by default, and a real
// ZooKeeper under the build tag "zookeeper".
//
// Unless a story says otherwise it has three brokers, three copies, min ISR 2
// and acks=all.
package scenarios
