// Package testutil holds the test helpers that import nothing of Tidemark, so that
// any package's own tests may use them: free ports, a fixed seed for property
// tests, and a process's usage. It holds no state.
package testutil
