// Package formats checks that this release opens the data of every release before it.
//
// Each directory in testdata is what one stopped node left. Once released it is
// never changed: a new format gets a new directory, written by
//
//	go test ./test/formats -regenerate
package formats
