package main

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// oldFiles is a directory that keeps the files of finished clusters until the
// run ends. Deleting thousands of folders can take minutes, and disturbs the disk.
type oldFiles string

// retire stops a cluster, and takes over its files.
func (l oldFiles) retire(c *testkit.Cluster) error {
	var errs []error
	for _, n := range c.Nodes {
		errs = append(errs, n.Failure())
		n.Kill()
	}
	errs = append(errs, os.Rename(c.Dir, filepath.Join(string(l), filepath.Base(c.Dir))), c.Close())
	return errors.Join(errs...)
}

func (l oldFiles) remove() error {
	folders, err := filepath.Glob(filepath.Join(string(l), "*", "*", "data", "*"))
	objects, objectsErr := filepath.Glob(filepath.Join(string(l), "*", "bucket-*", "*", "topics", "*", "*", "objects", "*"))
	var group errgroup.Group
	group.SetLimit(32)
	for _, name := range append(folders, objects...) {
		group.Go(func() error { return os.RemoveAll(name) })
	}
	return errors.Join(err, objectsErr, group.Wait(), os.RemoveAll(string(l)))
}
