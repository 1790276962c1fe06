package testkit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// Path returns the absolute path of a file in the checkout, which must hold the
// working directory.
func Path(parts ...string) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "kafka", "pom.xml")); err == nil {
			return filepath.Join(dir, filepath.Join(parts...)), nil
		}
	}
	return "", errors.New("the working directory is not inside Tidemark's source tree")
}

// Cached returns a directory in the user's cache that fill has filled. It calls
// fill only if the name is new or a file among inputs has changed.
func Cached(ctx context.Context, name string, inputs []string, fill func(dir string) error) (string, error) {
	var key []byte
	for _, input := range inputs {
		content, err := os.ReadFile(input)
		if err != nil {
			return "", err
		}
		key = append(key, content...)
	}
	return inCache(ctx, name, key, func(dir string) error {
		ready := filepath.Join(dir, ".ready")
		if _, err := os.Stat(ready); err == nil {
			return nil
		}
		if err := fill(dir); err != nil {
			return fmt.Errorf("install %s: %w", name, err)
		}
		return os.WriteFile(ready, nil, 0o644)
	})
}

// inCache runs work on a cache directory while no other process does.
func inCache(ctx context.Context, name string, key []byte, work func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "tidemark", fmt.Sprintf("%s-%.6x", name, sha256.Sum256(key)))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	err = Await(ctx, func() error {
		lock, err := vfs.OS().Lock(dir + ".lock")
		if err != nil {
			return err
		}
		defer lock.Close()
		return Fatal(work(dir))
	})
	return dir, err
}

// Jars fetches the dependencies of a pom in the checkout, given by the parts of
// its path, and returns them as a class path.
func Jars(ctx context.Context, pom ...string) (string, error) {
	file, err := Path(pom...)
	if err != nil {
		return "", err
	}
	dir, err := Cached(ctx, "jars", []string{file}, func(dir string) error {
		return Quietly(exec.CommandContext(ctx, "mvn", "-q", "-B", "-f", file, "dependency:copy-dependencies", "-DoutputDirectory="+dir))
	})
	return filepath.Join(dir, "*"), err
}
