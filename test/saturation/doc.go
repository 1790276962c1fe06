// Package saturation checks that a cluster of real processes whose machine has
// no processor time to spare takes no live node for dead. Its test runs for ten
// minutes, and so only by `make saturation`.
package saturation
