//go:build !unix

package cleaner

// allocate returns n empty slots, and how to free them.
func allocate(n int) (slots []slot, free func()) { return make([]slot, n), func() {} }
