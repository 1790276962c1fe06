// Package protocol checks, request by request, the answers that real clients
// depend on. The expected ones are those of Apache Kafka 4.4, except where a
// test says otherwise.
package protocol
