// Package interop tests clusters of real Tidemark processes with programs that
// others wrote: Kafka's clients, their own test suites, and Kafka itself.
//
// Run it with "make interop" and "make differential". It needs java, mvn,
// python3, node, npm and kcat, and installs each client once, at a pinned
// version, into the user's cache. With RIG_PROGRAM=kafka the same tests run
// against Apache Kafka.
package interop
