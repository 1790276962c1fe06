// Package lock is the former home of vfs.Mutex.
package lock

import "github.com/tidemark-log/tidemark/internal/base/vfs"

// Mutex is vfs.Mutex.
type Mutex = vfs.Mutex
