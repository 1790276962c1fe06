// Package install tests what a user installs: the release archives, a build from a
// clone, and the files in deploy/. Run it with "make installs".
//
// It needs no container engine or service manager. It follows the Dockerfile itself,
// and starts what the Compose files, the manifest and the unit describe in Linux
// namespaces, for which it must be root.
package install
