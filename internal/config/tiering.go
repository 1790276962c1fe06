package config

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Keys of tiering that other packages name.
const (
	TieredKey       = "remote.storage.enable"
	BackupKey       = "tidemark.remote.backup.enable"
	RestoreKey      = "tidemark.restore"
	RemoteSystemKey = "remote.log.storage.system.enable"
)

// sameAsTotal is the local retention that stands for the topic's whole retention.
const sameAsTotal = -2

// Tiering holds a topic's settings for the bucket.
type Tiering struct {
	// Tiered lets the brokers delete what is uploaded (KIP-405). Backup uploads without that.
	Tiered, Backup  bool
	CopyDisabled    bool
	DeleteOnDisable bool
	Restore         Restore

	// As they were written, in milliseconds and bytes.
	localAge, localBytes int64
	lagAge, lagBytes     int64
}

// Uploaded reports whether the topic's records go to the bucket.
func (t Tiering) Uploaded() bool { return t.Tiered || t.Backup }

func tieringKeys(t *Tiering) []topicKey {
	return []topicKey{
		{TieredKey, "false", nil, boolean(&t.Tiered),
			"The topic is tiered: its records are uploaded, and brokers keep only its local retention. Not for compacted topics."},
		{"local.retention.ms", "-2", from("log.local.retention.ms"), number(&t.localAge, i64, sameAsTotal),
			"A tiered topic's uploaded segments leave the brokers at this age. -2 means `retention.ms`, which bounds both tiers together."},
		{"local.retention.bytes", "-2", from("log.local.retention.bytes"), number(&t.localBytes, i64, sameAsTotal),
			"The same by a partition's size. -2 means `retention.bytes`."},
		{"remote.copy.lag.ms", "0", from("log.remote.copy.lag.ms"), number(&t.lagAge, i64, -1),
			"A segment is uploaded once it is this old, or `remote.copy.lag.bytes` follow it. 0 in either means at once, and -1 the local retention. A backup does not wait."},
		{"remote.copy.lag.bytes", "-1", from("log.remote.copy.lag.bytes"), number(&t.lagBytes, i64, -1),
			"See `remote.copy.lag.ms`."},
		{"remote.log.copy.disable", "false", nil, boolean(&t.CopyDisabled),
			"Nothing more is uploaded. What is in the bucket stays readable."},
		{"remote.log.delete.on.disable", "false", nil, boolean(&t.DeleteOnDisable),
			"Allows tiering to be turned off, which deletes the records that are only in the bucket."},
		{BackupKey, "false", from(BackupKey), boolean(&t.Backup),
			"The topic's records are uploaded even if it is not tiered, so that it can be restored. Compacted topics can be backed up too."},
		{RestoreKey, "", nil, parsed(&t.Restore, kmsg.ConfigTypeString, ParseRestore),
			"Set by `tidemark restore`, and keeps producers out until the topic is restored."},
	}
}

func tieringNodeKeys(r *Remote) []key {
	return []key{
		{RemoteSystemKey, "true", static, boolean(&r.systemEnable),
			"Topics can be tiered and backed up, if `" + RemoteURLKey + "` is set (Kafka: false)."},
		{"remote.log.manager.task.interval.ms", "30000", static, millis(&r.TaskInterval, i64, 1),
			"How often a leader looks for segments to upload, and for objects to delete."},
		{"remote.log.manager.copy.max.bytes.per.second", maxLong, dynamic, number(&r.CopyRate, i64, 1),
			"Bytes per second that a broker uploads."},
		{"remote.log.manager.fetch.max.bytes.per.second", maxLong, dynamic, number(&r.FetchRate, i64, 1),
			"Bytes per second that a broker reads from the bucket."},
		{"remote.list.offsets.request.timeout.ms", "30000", dynamic, millis(&r.ListOffsetsTimeout, i64, 1),
			"How long ListOffsets waits for the bucket, unless the request says."},
		{"tidemark.remote.cache.bytes", "134217728", static, number(&r.CacheBytes, i64, 16<<20),
			"The most memory for what a broker has read from the bucket, or has read ahead."},
		{"tidemark.remote.deleted.retention.ms", "604800000", clusterOnly, millis(&r.DeletedRetention, i64, 0),
			"How long a deleted topic stays in the bucket, and can be restored."},
	}
}

// BucketBrokerKeys lists the settings of a broker that concern only its bucket.
func BucketBrokerKeys() []string {
	names := []string{BackupKey}
	for _, k := range remoteKeys(new(Remote)) {
		names = append(names, k.name)
	}
	return names
}

// Enabled reports whether the node can tier and back up topics.
func (r *Remote) Enabled() bool { return r.URL != "" && r.systemEnable }

// LocalRetention returns how much of a tiered topic the brokers keep once it is uploaded.
func (t *Topic) LocalRetention() (age time.Duration, bytes int64) {
	if !t.Delete {
		return orAge(t.Remote.localAge, Forever), orBytes(t.Remote.localBytes, Unlimited)
	}
	return orAge(t.Remote.localAge, t.Retention), orBytes(t.Remote.localBytes, t.RetentionBytes)
}

// CopyLag returns the age, and the bytes after it, at either of which a segment is uploaded.
func (t *Topic) CopyLag() (age time.Duration, bytes int64) {
	age, bytes = t.LocalRetention()
	if t.Remote.lagAge >= 0 {
		age = orAge(t.Remote.lagAge, 0)
	}
	if t.Remote.lagBytes >= 0 {
		bytes = t.Remote.lagBytes
	}
	return age, bytes
}

func orAge(millis int64, total time.Duration) time.Duration {
	switch {
	case millis == sameAsTotal:
		return total
	case millis < 0 || millis > Forever.Milliseconds():
		return Forever
	}
	return time.Duration(millis) * time.Millisecond
}

func orBytes(bytes, total int64) int64 {
	switch {
	case bytes == sameAsTotal:
		return total
	case bytes < 0:
		return Unlimited
	}
	return bytes
}

// CheckTiering says why a topic may not go from some settings, which are nil for a new one, to others.
func (n *Node) CheckTiering(before, after map[string]string) error {
	t := n.statedTopic(after)
	age, bytes := t.LocalRetention()
	var problem string
	switch r := t.Remote; {
	case !r.Tiered && n.Topic(before).Remote.Tiered && !r.DeleteOnDisable:
		problem = "It is invalid to disable remote storage without deleting remote data. To keep that data readable, set remote.log.copy.disable=true instead. " +
			"To delete it, also set remote.log.delete.on.disable=true."
	case !r.Tiered:
		return nil
	case t.Compact:
		problem = "Remote log storage is unsupported for compacted topics. To back one up, set " + BackupKey + "=true."
	case t.Delete && age > t.Retention:
		problem = "local.retention.ms must not be more than retention.ms, nor -1 unless that is."
	case t.Delete && bytes > t.RetentionBytes:
		problem = "local.retention.bytes must not be more than retention.bytes, nor -1 unless that is."
	case r.CopyDisabled && t.Delete && (age != t.Retention || bytes != t.RetentionBytes):
		problem = "With remote.log.copy.disable=true, local.retention.ms and local.retention.bytes must equal retention.ms and retention.bytes, or be -2."
	default:
		return nil
	}
	return errcode.New(kerr.InvalidConfig, "%s", problem)
}

// The stages of a restored topic, in order.
const (
	RestoreAdopting = "adopting" // closed to producers
	RestoreDone     = "done"
)

// Restore is the value of RestoreKey, written stage:topic id:cluster id. It names the topic in the
// bucket that this one is restored from, and is zero for a topic that was not restored.
type Restore struct {
	Stage   string
	Cluster string
	TopicID [16]byte
}

// Adopting reports whether the topic is still being restored.
func (r Restore) Adopting() bool { return r.Stage == RestoreAdopting }

func (r Restore) String() string {
	if r.Stage == "" {
		return ""
	}
	return fmt.Sprintf("%s:%x:%s", r.Stage, r.TopicID, r.Cluster)
}

// clusterFolder matches what may be one folder of a key.
var clusterFolder = regexp.MustCompile(`^[^/\\\x00-\x1f]*[^/\\\x00-\x1f.][^/\\\x00-\x1f]*$`)

// ParseRestore is the inverse of Restore.String.
func ParseRestore(text string) (r Restore, err error) {
	stage, rest, _ := strings.Cut(text, ":")
	digits, cluster, _ := strings.Cut(rest, ":")
	id, _ := hex.DecodeString(digits) // The comparison below is the check.
	r = Restore{Stage: stage, Cluster: cluster}
	copy(r.TopicID[:], id)
	if text != "" && (r.String() != text || !r.Adopting() && stage != RestoreDone || !clusterFolder.MatchString(cluster)) {
		return Restore{}, errors.New("only `tidemark restore` sets it")
	}
	return r, nil
}
