//go:build !unix

package filecache

func processLimit() uint64 { return 16384 }
