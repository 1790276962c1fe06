// Package install tests what a user installs: the release archive, a build from
// a clone, and the settings in deploy/. Run it with "make installs".
package install
