// Package upgrade rolls real clusters from the last release to this code.
//
// It builds the release from the git history, so it is behind a build tag:
//
//	make upgrade
package upgrade
