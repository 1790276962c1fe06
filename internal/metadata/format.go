package metadata

import (
	"fmt"
	"slices"
)

// Encoded records follow each other with nothing between them:
//
//	+----------+-------------+------------------------------+
//	| kind (1) | version (1) | fields, as the code methods  |
//	+----------+-------------+------------------------------+
//
// Integers are zigzag varints, booleans are the integers 0 and 1, and ids are
// 16 bytes. Strings, lists and maps start with their length; maps are in order
// of key. Checksums are the job of whatever holds the bytes.
//
// A reader refuses a kind or version that it does not know: skipping a record
// would leave it with metadata that differs from its peers'. So the version is
// that of the cluster level, and the controller writes a new kind, or fills a
// new field, only from the level that has it.
func recordVersion(level int16) byte { return byte(min(max(level, Level1), MaxLevel) - Level1) }

// usualRecordBytes is enough for a partition of three replicas.
const usualRecordBytes = 44

// Encode returns the records' binary form, for a cluster at the given level. A
// record that raises the level has the new version itself, so a node that lacks
// the level stops there. The concatenation of two encodings is the encoding of
// both lists.
func Encode(records []Record, level int16) []byte {
	c := codec{version: recordVersion(level), data: slices.Grow([]byte(nil), len(records)*usualRecordBytes)}
	for _, r := range records {
		c.appendRecord(r)
	}
	return c.data
}

func (c *codec) appendRecord(r Record) {
	if f, ok := r.(*FeatureRecord); ok && f.Name == LevelFeature {
		c.version = max(c.version, recordVersion(f.Level))
	}
	c.data = append(c.data, byte(r.kind()), c.version)
	r.code(c)
}

// Decode is the inverse of Encode. The records do not alias data.
func Decode(data []byte) ([]Record, error) {
	records := slices.Grow([]Record(nil), len(data)/(usualRecordBytes*3/4))
	c := codec{data: data, reading: true}
	for len(c.data) > 0 {
		if header := c.take(2); header != nil {
			r := newRecord(recordKind(header[0]))
			if r == nil || header[1] > recordVersion(MaxLevel) {
				return nil, fmt.Errorf("metadata record of kind %d, version %d, is from a newer release of Tidemark: upgrade this node", header[0], header[1])
			}
			c.version = header[1]
			r.code(&c)
			records = append(records, r)
		}
		if c.failed {
			return nil, fmt.Errorf("metadata is malformed after %d records", max(0, len(records)-1))
		}
	}
	return records, nil
}

func (r *ClusterRecord) code(c *codec)      { c.text(&r.ID) }
func (r *RemoveBrokerRecord) code(c *codec) { integer(c, &r.ID) }
func (r *RemoveTopicRecord) code(c *codec)  { c.id(&r.ID) }
func (r *ProducerIDsRecord) code(c *codec)  { integer(c, &r.Next) }

func (r *FeatureRecord) code(c *codec) {
	c.text(&r.Name)
	integer(c, &r.Level)
	integer(c, &r.Epoch)
}

func (r *BrokerRecord) code(c *codec) {
	integer(c, &r.ID)
	integer(c, &r.Epoch)
	c.id(&r.Incarnation)
	list(c, &r.Endpoints, func(c *codec, e *Endpoint) {
		c.text(&e.Listener)
		c.text(&e.Protocol)
		c.text(&e.Host)
		integer(c, &e.Port)
	})
	c.text(&r.InterBrokerListener)
	c.text(&r.Rack)
	dictionary(c, &r.Directories, (*codec).text)
	dictionary(c, &r.Stated, (*codec).text)
	integer(c, &r.MaxLevel)
	c.flag(&r.Fenced)
	c.flag(&r.ShuttingDown)
}

func (r *TopicRecord) code(c *codec) {
	c.text(&r.Name)
	c.id(&r.ID)
}

func (r *PartitionRecord) code(c *codec) {
	c.id(&r.TopicID)
	integer(c, &r.Index)
	c.brokerLists(&r.Replicas, &r.ISR, &r.ELR, &r.LastKnownELR, &r.Adding, &r.Removing, &r.Offline)
	integer(c, &r.Leader)
	integer(c, &r.LeaderEpoch)
	integer(c, &r.PartitionEpoch)
	integer(c, &r.LossEpoch)
	if !c.since(Level2) {
		c.flag(&r.Recovering)
		return
	}
	c.flags(&r.Recovering, &r.Automatic)
	list(c, &r.Missing, func(c *codec, log *MissingLog) { log.code(c) })
}

func (r *ConfigRecord) code(c *codec) {
	integer(c, &r.Resource.Type)
	c.text(&r.Resource.Name)
	dictionary(c, &r.Config, (*codec).text)
}

func (r *ACLRecord) code(c *codec) {
	integer(c, &r.ResourceType)
	c.text(&r.ResourceName)
	integer(c, &r.Pattern)
	c.text(&r.Principal)
	c.text(&r.Host)
	integer(c, &r.Operation)
	integer(c, &r.Permission)
	c.flag(&r.Removed)
}

func (r *CredentialRecord) code(c *codec) {
	c.text(&r.User)
	integer(c, &r.Mechanism)
	integer(c, &r.Iterations)
	c.bytes(&r.Salt)
	c.bytes(&r.StoredKey)
	c.bytes(&r.ServerKey)
	c.flag(&r.Removed)
}

func (r *QuotaRecord) code(c *codec) {
	r.Entity.User.code(c)
	r.Entity.ClientID.code(c)
	r.Entity.IP.code(c)
	dictionary(c, &r.Limits, (*codec).float)
}

func (n *QuotaName) code(c *codec) {
	c.flag(&n.Set)
	c.flag(&n.Default)
	c.text(&n.Name)
}
