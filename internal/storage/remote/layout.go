package remote

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
)

// Format is the version of the layout, and of every document in it.
//
//	<cluster id>/topics/<topic id>/<partition>/manifests/<leader epoch>-<serial>.json
//	<cluster id>/topics/<topic id>/<partition>/objects/<base>-<next>-<leader epoch>-<random>.segment
//	<cluster id>/topics/<topic id>/<partition>/objects/<base>-<next>-<leader epoch>-<random>.page
//	<cluster id>/deleted/<topic id>.json
//
// Numbers are padded with zeros, so that a listing is in their order.
const Format = 1

const (
	manifestsFolder = "manifests/"
	objectsFolder   = "objects/"
	segmentSuffix   = ".segment"
	pageSuffix      = ".page"
)

// Location identifies a partition in a bucket.
type Location struct {
	Cluster   string
	TopicID   [16]byte
	Partition int32
}

func topicsPrefix(cluster string) string  { return cluster + "/topics/" }
func deletedPrefix(cluster string) string { return cluster + "/deleted/" }

func topicPrefix(cluster string, id [16]byte) string {
	return fmt.Sprintf("%s%x/", topicsPrefix(cluster), id)
}

func (at Location) prefix() string {
	return fmt.Sprintf("%s%d/", topicPrefix(at.Cluster, at.TopicID), at.Partition)
}

// version names a manifest. The serial 0 is a leader's fence, which is empty.
type version struct {
	epoch  int32
	serial int64
}

func (v version) String() string { return fmt.Sprintf("%010d-%020d.json", v.epoch, v.serial) }

func parseVersion(name string) (v version, ok bool) {
	_, _ = fmt.Sscanf(name, "%d-%d.json", &v.epoch, &v.serial) // The comparison below is the check.
	return v, v.epoch >= 0 && v.serial >= 0 && v.String() == name
}

// objectName is unique to one attempt, so a request that arrives late overwrites nothing.
func objectName(base, next int64, epoch int32, suffix string) string {
	return fmt.Sprintf("%020d-%020d-%010d-%s%s", base, next, epoch, rand.Text()[:16], suffix)
}

func parseObjectName(name string) (base, next int64, epoch int32, ok bool) {
	n, _ := fmt.Sscanf(name, "%d-%d-%d-", &base, &next, &epoch)
	ours := strings.HasSuffix(name, segmentSuffix) || strings.HasSuffix(name, pageSuffix)
	return base, next, epoch, n == 3 && ours && !strings.ContainsAny(name, `/\`)
}

// document is the form of every JSON object.
type document struct {
	Format  int             `json:"format"`
	CRC     uint32          `json:"crc32c"` // of the content's bytes
	Content json.RawMessage `json:"content"`
}

var errChecksum = errors.New("it does not match its checksum")

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func encode(content any) []byte {
	body, _ := json.Marshal(content) // None of the package's types can fail.
	data, _ := json.Marshal(document{Format, checksum(body), body})
	return data
}

func decode(data []byte, content any) error {
	var d document
	switch err := json.Unmarshal(data, &d); {
	case err != nil:
		return err
	case d.Format != Format:
		return fmt.Errorf("it has format %d, and this release reads format %d", d.Format, Format)
	case d.CRC != checksum(d.Content):
		return errChecksum
	}
	return json.Unmarshal(d.Content, content)
}

func damaged(key string, cause error) error {
	return fmt.Errorf("the object %s cannot be used: %w", key, cause)
}

func missing(prefix string, base, next int64) error {
	return fmt.Errorf("offsets %d to %d are missing from %s. If they are gone for good, delete the records before offset %d", base, next-1, prefix, next)
}
