// Package sim runs whole clusters of the real node code inside testing/synctest,
// on a memory network and memory disks, while clients work and faults are injected.
// Package checker then judges what the clients saw.
//
// A seed fixes the cluster, the workload and the faults, but not Go's scheduler,
// so a failing seed may need several runs to fail again. Each actor is a
// goroutine with its own random source and connections.
package sim
