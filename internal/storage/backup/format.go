// Package backup keeps in the bucket what a restore needs beside the records: the
// cluster's metadata and its groups' offsets.
//
//	<cluster id>/metadata/<backup id>/<controller epoch>-<sequence>.json.gz    Metadata
//	<cluster id>/offsets/<topic id>/<partition>/<leader epoch>-<time>.json.gz  Offsets
//	<cluster id>/metadata/<backup id>/checked/<broker>.json.gz                 checked
//	<cluster id>/offsets/<topic id>/checked/<broker>.json.gz                   checked
//	<cluster id>/probes/<broker>                                               empty, and soon deleted
//
// Each object is JSON in gzip, whose checksum exposes damage. In each folder the
// last key counts. Keys start with an epoch, so a writer that has been replaced, or
// a request that arrives late, hides nothing newer.
//
// A cluster that is founded again after losing its disks often has the same cluster
// id. The backup id and the id of __consumer_offsets keep its objects apart.
package backup

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// Format is the version of the objects. A new field that older readers may ignore needs no new one.
const Format = 1

const suffix = ".json.gz"

// Header starts every object.
type Header struct {
	Format int `json:"format"`
	// Time is a moment at which the content was current.
	Time time.Time `json:"time"`
}

// Metadata is what a restore needs of a cluster's metadata.
type Metadata struct {
	Header
	// Terms are the ids of the latest controller terms, oldest first. Two objects that
	// share one are of the same cluster.
	Terms []ID `json:"terms"`
	// OffsetsTopic is the id of __consumer_offsets, if that exists.
	OffsetsTopic ID      `json:"offsetsTopic,omitzero"`
	Topics       []Topic `json:"topics"`
	// TopicDefaults are the values that topics inherited for the keys in InheritedKeys.
	TopicDefaults map[string]string `json:"topicDefaults"`
	Settings      []Settings        `json:"settings"`
	ACLs          []ACL             `json:"acls"`
	Quotas        []Quota           `json:"quotas"`
	// Credentials counts the SCRAM credentials. Sealed has them, unless they are left out.
	Credentials int     `json:"credentials"`
	Sealed      *Sealed `json:"sealedCredentials,omitempty"`
}

// Topic is a topic, or one that was deleted and can still be restored.
type Topic struct {
	Name       string            `json:"name"`
	ID         ID                `json:"id"`
	Partitions int32             `json:"partitions"`
	Factor     int               `json:"replicationFactor"`
	Configs    map[string]string `json:"configs,omitempty"`
	// Uploaded says that its records go to the bucket.
	Uploaded bool      `json:"uploaded"`
	Deleted  time.Time `json:"deleted,omitzero"`
	Expires  time.Time `json:"expires,omitzero"`
}

// Settings are the dynamic settings of the brokers' defaults, a group, or another resource that is no topic.
type Settings struct {
	Type    int8              `json:"resourceType"` // as in DescribeConfigs
	Name    string            `json:"name"`
	Configs map[string]string `json:"configs"`
}

// ACL is one ACL.
type ACL struct {
	Type       kmsg.ACLResourceType        `json:"resourceType"`
	Name       string                      `json:"name"`
	Pattern    kmsg.ACLResourcePatternType `json:"patternType"`
	Principal  string                      `json:"principal"`
	Host       string                      `json:"host"`
	Operation  kmsg.ACLOperation           `json:"operation"`
	Permission kmsg.ACLPermissionType      `json:"permission"`
}

// Quota is an entity's limits. A nil name is the default.
type Quota struct {
	Entity map[string]*string `json:"entity"`
	Limits map[string]float64 `json:"quotas"`
}

// Offsets holds the commits in one partition of __consumer_offsets.
type Offsets struct {
	Header
	Commits []Commit `json:"commits"`
}

// Commit is a group's offset in a partition.
type Commit struct {
	Group string `json:"group"`
	// RawGroup is set for an id that is not UTF-8, which JSON cannot hold.
	RawGroup  []byte `json:"rawGroup,omitempty"`
	TopicID   ID     `json:"topicId"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Metadata  []byte `json:"metadata,omitempty"`
	// Share is set if Offset is a share group's start offset.
	Share bool `json:"share,omitempty"`
	// Deleted is when the topic was found to be deleted.
	Deleted time.Time `json:"deleted,omitzero"`
}

// checked lists the objects that a broker found to be still current. It saves writing them again.
type checked struct {
	Header
	Keys []string `json:"keys"`
}

// ID is the id of a topic or a term, written as Kafka does.
type ID [16]byte

func (id ID) String() string { return metadata.FormatID(id) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	parsed, ok := metadata.ParseID(string(text))
	if *id = parsed; !ok {
		return fmt.Errorf("%q is no id", text)
	}
	return nil
}

func metadataFolder(cluster, backup string) string { return cluster + "/metadata/" + backup + "/" }

// offsetsFolder uses hex, since a mounted folder may not tell upper case from lower.
func offsetsFolder(cluster string, topic ID) string {
	return fmt.Sprintf("%s/offsets/%x/", cluster, topic[:])
}

const checkedFolder = "checked/"

func encode(value any) ([]byte, error) {
	var data bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&data, gzip.BestSpeed) // The level is valid.
	err := errors.Join(json.NewEncoder(zip).Encode(value), zip.Close())
	return data.Bytes(), err
}

func decode(data []byte, value any) error {
	zip, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(zip, bucket.MaxRead))
	}
	var header Header
	if err == nil {
		err = json.Unmarshal(data, &header)
	}
	if err == nil && header.Format != Format {
		return fmt.Errorf("has format %d, and this release reads format %d", header.Format, Format)
	}
	if err == nil {
		err = json.Unmarshal(data, value)
	}
	if err != nil {
		return fmt.Errorf("is damaged (%w); once it is deleted, the one before it counts", err)
	}
	return nil
}

func write(ctx context.Context, store bucket.Store, key string, value any) error {
	data, err := encode(value)
	if err != nil {
		return err
	}
	return bucket.Write(ctx, store, key, data)
}

func read(ctx context.Context, store bucket.Store, key string, value any) error {
	data, err := bucket.Read(ctx, store, key)
	if err != nil {
		return err
	}
	if err := decode(data, value); err != nil {
		return fmt.Errorf("the object %s %w", key, err)
	}
	return nil
}

// versions returns the keys of the objects directly in a folder, oldest first.
func versions(ctx context.Context, store bucket.Store, folder string) (keys []string, err error) {
	for o, err := range store.List(ctx, folder, "") {
		if err != nil {
			return nil, err
		}
		if name := o.Key[len(folder):]; strings.HasSuffix(name, suffix) && !strings.Contains(name, "/") {
			keys = append(keys, o.Key)
		}
	}
	return keys, nil
}

// readLatest reads a folder's last object. The key is empty if there is none.
func readLatest(ctx context.Context, store bucket.Store, folder string, value any) (key string, err error) {
	for range 3 { // Its writer may replace it meanwhile.
		var keys []string
		if keys, err = versions(ctx, store, folder); len(keys) == 0 {
			return "", err
		}
		key = keys[len(keys)-1]
		if err = read(ctx, store, key, value); !errors.Is(err, bucket.ErrNotFound) {
			break
		}
	}
	return key, err
}

// prune deletes the objects before key, except the nearest, which stands in if key is damaged.
func prune(ctx context.Context, store bucket.Store, folder, key string) error {
	keys, err := versions(ctx, store, folder)
	for i := 0; err == nil && i+1 < len(keys) && keys[i+1] < key; i++ {
		err = store.Delete(ctx, keys[i])
	}
	return err
}
