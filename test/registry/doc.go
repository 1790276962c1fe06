// Package registry tests the schema registry of whole clusters, through its REST
// API. The clusters run on a network and disks in memory.
package registry
