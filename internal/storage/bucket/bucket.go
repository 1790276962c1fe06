// Package bucket is an object store as a node sees it: S3, a mounted folder, or
// one in memory that fails, stalls and loses replies.
//
// A key is a slash-separated path below the store's URL, and no key may also be
// the folder of another. An object appears whole or not at all, and is durable and
// visible to all readers once Put returns. Everything here is safe for concurrent use.
package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
)

// ErrNotFound says that the store works, and has no such object.
var ErrNotFound = errors.New("there is no such object")

// Store holds objects. Its errors name the object.
type Store interface {
	// Put creates or replaces an object of at most 5 GiB. It may read body more than
	// once. After an error the object may have been written, or may yet be.
	Put(ctx context.Context, key string, body io.ReaderAt, size int64) error
	// Get reads length bytes from offset, or all the rest if length is negative. A
	// range that goes past the object's end is cut short.
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	// Stat describes an object.
	Stat(ctx context.Context, key string) (Object, error)
	// List yields the objects whose keys start with prefix and sort after after, at
	// any depth, in the order of their keys. It ends after an error.
	List(ctx context.Context, prefix, after string) iter.Seq2[Object, error]
	// Folders returns the sorted names of the folders directly below prefix, which is
	// empty or ends in a slash. A folder may have no objects left.
	Folders(ctx context.Context, prefix string) ([]string, error)
	// Delete removes an object. A missing one is no error.
	Delete(ctx context.Context, key string) error
	// URL locates the store. It holds no secret.
	URL() string
}

// Object describes a stored object.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time // by the store's clock
}

// Op is a kind of request.
type Op string

// The kinds of request. Folders counts as OpList.
const (
	OpPut    Op = "write"
	OpGet    Op = "read"
	OpStat   Op = "look up"
	OpList   Op = "list"
	OpDelete Op = "delete"
)

// Opener returns the store at a URL, without contacting it.
type Opener func(url string) (Store, error)

// Open is the Opener of real stores.
func Open(url string) (Store, error) {
	at, err := config.ParseBucketURL(url)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the bucket's URL is not valid; %w", err)
	case at.Folder != "":
		return NewFolder(vfs.OS(), at), nil
	}
	return openS3(at)
}

// Write stores data as an object.
func Write(ctx context.Context, s Store, key string, data []byte) error {
	return s.Put(ctx, key, bytes.NewReader(data), int64(len(data)))
}

// MaxRead bounds the objects that Read takes into memory.
const MaxRead = 1 << 30

// Read returns a whole object.
func Read(ctx context.Context, s Store, key string) ([]byte, error) {
	body, err := s.Get(ctx, key, 0, -1)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, MaxRead+1))
	if len(data) > MaxRead {
		return nil, failure(s, OpGet, key, errors.New("it is larger than 1 GiB"))
	}
	return data, failure(s, OpGet, key, err)
}

// ReadRange fills dst from offset. An object that ends too early gives io.ErrUnexpectedEOF.
func ReadRange(ctx context.Context, s Store, key string, offset int64, dst []byte) error {
	body, err := s.Get(ctx, key, offset, int64(len(dst)))
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err = io.ReadFull(body, dst); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return failure(s, OpGet, key, err)
}

// failure names the object in err, which may be nil.
func failure(s Store, op Op, key string, err error) error {
	if err == nil {
		return nil
	}
	base, _, _ := strings.Cut(s.URL(), "?")
	return fmt.Errorf("cannot %s %s/%s: %w", op, strings.TrimSuffix(base, "/"), key, err)
}

// checkKey keeps a key, which may come from a damaged object, inside its store.
func checkKey(key string) error {
	if !fs.ValidPath(key) || key == "." || strings.ContainsAny(key, "\\\x00") {
		return errors.New("that is not a valid key")
	}
	return nil
}

func checkPrefix(prefix string) error { return checkKey(prefix + "x") }

func emptyBody() io.ReadCloser { return io.NopCloser(bytes.NewReader(nil)) }

// clip cuts a range to an object's size.
func clip(offset, length, size int64) (int64, int64) {
	offset = min(offset, size)
	if length < 0 || length > size-offset {
		length = size - offset
	}
	return offset, length
}
