// Package security tests, through the protocol, who gets into a cluster, what
// they may do there and how much of it.
//
// Most tests run whole nodes in testing/synctest, on a memory network and disk,
// so they may wait out a timeout and state exactly how long it took.
package security
