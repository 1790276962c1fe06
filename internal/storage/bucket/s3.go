package bucket

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tidemark-log/tidemark/internal/config"
)

// s3Attempts is low, because callers try again by themselves, and a failure should show soon.
const s3Attempts = 3

// S3 is a bucket of Amazon S3, or of a server that speaks its protocol.
type S3 struct {
	at        config.BucketURL
	prefix    string // empty, or ends in a slash
	client    minio.Core
	transport *http.Transport
}

// openS3 fills in what the URL leaves out from the variables that AWS's tools read.
func openS3(at config.BucketURL) (Store, error) {
	at.Endpoint = cmp.Or(at.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	at.Region = cmp.Or(at.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	s, err := NewS3(at, credentials.New(&keySource{providers: keyProviders(at.InstanceRole)}))
	if err != nil {
		return nil, err
	}
	return s, nil
}

// NewS3 returns the store at an s3:// URL.
func NewS3(at config.BucketURL, keys *credentials.Credentials) (*S3, error) {
	if at.Endpoint == "" && at.Region == "" {
		return nil, fmt.Errorf("%s has no region; add ?region= to it, or set AWS_REGION", at.Text)
	}
	endpoint, err := url.Parse(cmp.Or(at.Endpoint, "https://s3.amazonaws.com")) // The client picks the region's host.
	if err != nil || endpoint.Host == "" {
		return nil, errors.New("the bucket's endpoint is not valid; write it as https://HOST:PORT")
	}
	s := &S3{at: at, prefix: strings.TrimPrefix(at.Prefix+"/", "/")}
	secure := endpoint.Scheme == "https"
	if s.transport, err = minio.DefaultTransport(secure); err != nil {
		return nil, err
	}
	s.client.Client, err = minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: secure, Region: cmp.Or(at.Region, "us-east-1"), Transport: s.transport, MaxRetries: s3Attempts,
	})
	if err != nil {
		return nil, fmt.Errorf("the endpoint of %s is not valid: %w", at.Text, err)
	}
	return s, nil
}

// URL implements Store.
func (s *S3) URL() string { return s.at.Text }

// Close closes the connections that are kept for reuse.
func (s *S3) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}

// Put implements Store. It is one request, since a multipart upload that is killed
// leaves parts behind that no listing shows. The server verifies the MD5.
func (s *S3) Put(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	if err := checkKey(key); err != nil {
		return s.failure(OpPut, key, err)
	}
	digest := md5.New()
	if _, err := io.CopyN(digest, io.NewSectionReader(body, 0, size), size); err != nil {
		return s.failure(OpPut, key, err)
	}
	_, err := s.client.PutObject(ctx, s.at.Bucket, s.prefix+key, io.NewSectionReader(body, 0, size), size,
		base64.StdEncoding.EncodeToString(digest.Sum(nil)), "", minio.PutObjectOptions{DisableContentSha256: true})
	return s.failure(OpPut, key, err)
}

// Get implements Store.
func (s *S3) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	var opts minio.GetObjectOptions
	switch err := checkKey(key); {
	case err != nil:
		return nil, s.failure(OpGet, key, err)
	case length == 0: // HTTP has no empty range.
		_, err := s.Stat(ctx, key)
		return emptyBody(), err
	case length > 0:
		opts.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	case offset > 0:
		opts.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	body, _, _, err := s.client.GetObject(ctx, s.at.Bucket, s.prefix+key, opts)
	if minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
		return emptyBody(), nil
	}
	return body, s.failure(OpGet, key, err)
}

// Stat implements Store.
func (s *S3) Stat(ctx context.Context, key string) (Object, error) {
	if err := checkKey(key); err != nil {
		return Object{}, s.failure(OpStat, key, err)
	}
	info, err := s.client.StatObject(ctx, s.at.Bucket, s.prefix+key, minio.StatObjectOptions{})
	return Object{Key: key, Size: info.Size, Modified: info.LastModified}, s.failure(OpStat, key, err)
}

// List implements Store.
func (s *S3) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		opts := minio.ListObjectsOptions{Recursive: true}
		// SeaweedFS ends a listing early if it starts inside a deeper folder.
		if rest, inside := strings.CutPrefix(after, prefix); inside && rest != "" && !strings.Contains(rest, "/") {
			opts.StartAfter = s.prefix + after
		}
		err := s.list(ctx, prefix, opts, func(o Object) bool { return o.Key <= after || strings.HasSuffix(o.Key, "/") || yield(o, nil) })
		if err != nil {
			yield(Object{}, err)
		}
	}
}

// Folders implements Store.
func (s *S3) Folders(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	err := s.list(ctx, prefix, minio.ListObjectsOptions{}, func(o Object) bool {
		if name, ok := strings.CutSuffix(strings.TrimPrefix(o.Key, prefix), "/"); ok {
			names = append(names, name)
		}
		return true
	})
	slices.Sort(names)
	return names, err
}

func (s *S3) list(ctx context.Context, prefix string, opts minio.ListObjectsOptions, visit func(Object) bool) error {
	if err := checkPrefix(prefix); err != nil {
		return s.failure(OpList, prefix, err)
	}
	opts.Prefix = s.prefix + prefix
	for info := range s.client.ListObjectsIter(ctx, s.at.Bucket, opts) {
		if info.Err != nil {
			return s.failure(OpList, prefix, info.Err)
		}
		if !visit(Object{Key: strings.TrimPrefix(info.Key, s.prefix), Size: info.Size, Modified: info.LastModified}) {
			return nil
		}
	}
	return s.failure(OpList, prefix, ctx.Err()) // The client ends a cancelled listing as if it were complete.
}

// Delete implements Store.
func (s *S3) Delete(ctx context.Context, key string) error {
	err := checkKey(key)
	if err == nil {
		err = s.client.RemoveObject(ctx, s.at.Bucket, s.prefix+key, minio.RemoveObjectOptions{})
	}
	if err = s.failure(OpDelete, key, err); errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (s *S3) failure(op Op, key string, err error) error {
	switch code := minio.ToErrorResponse(err).Code; code {
	case "":
	case minio.NoSuchKey:
		err = ErrNotFound
	default:
		err = fmt.Errorf("%s: %w", code, err)
	}
	return failure(s, op, key, err)
}
