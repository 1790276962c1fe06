// Package formats checks that this release opens the data of every release before it.
//
// Each directory in testdata is what one stopped node left, at one cluster level.
// Once released it is never changed. That of the level still to be released is written by
//
//	go test ./test/formats -regenerate
package formats
