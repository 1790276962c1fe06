package audit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// item is a part of a request that succeeds or fails by itself.
type item struct {
	resource string
	part     int32 // a partition, or a place in the request's list
}

type change struct {
	item
	detail string
}

// changes are those that a request asks for.
type changes []change

func (c *changes) add(resource string, part int32, format string, args ...any) {
	*c = append(*c, change{item{resource, part}, fmt.Sprintf(format, args...)})
}

// Request records what one of Kafka's requests changed, if anything. A nil response
// says that the outcome is not known. The image is from before the request.
func (l *Log) Request(by Actor, image *metadata.Image, req kmsg.Request, resp kmsg.Response) {
	var asked changes
	asked.ofTopics(image, req)
	asked.ofPartitions(req)
	asked.ofSettings(req)
	asked.ofAccess(req)
	asked.ofGroups(req)
	asked.ofCluster(req)
	asked.inResponse(resp)
	if len(asked) == 0 {
		return
	}
	codes := codesOf(image, resp)
	var pending status.AuditEntry
	for _, c := range asked {
		outcome, made := codes.outcome(c.item)
		if !made {
			continue
		}
		// The partitions of a topic share an entry, as far as they fit.
		e := l.entry(outcome, by, kmsg.NameForKey(req.Key()), c.resource, c.detail)
		if e.Outcome == pending.Outcome && e.Resource == pending.Resource && len(pending.Detail)+len(e.Detail) < maxDetailBytes {
			pending.Detail += "; " + e.Detail
			continue
		}
		l.flush(req, pending)
		pending = e
	}
	l.flush(req, pending)
}

func (l *Log) flush(req kmsg.Request, e status.AuditEntry) {
	switch {
	case e.Outcome == "":
	case routine(req, e):
		l.unlessRepeated(e)
	default:
		l.change(e)
	}
}

// routine reports a change that clients also ask for in their ordinary work, again and again.
func routine(req kmsg.Request, e status.AuditEntry) bool {
	switch req.(type) {
	case *kmsg.OffsetCommitRequest:
		return true // A consumer that assigns its own partitions commits as a reset does.
	case *kmsg.DeleteRecordsRequest:
		return purgedByStreams(e.Resource)
	case *kmsg.CreateTopicsRequest:
		return e.Outcome == status.Unknown // Clients retry for as long as there is no controller.
	}
	return false
}

// purgedByStreams reports a topic from which Kafka Streams deletes what it has read, twice a minute.
func purgedByStreams(name string) bool { return strings.HasSuffix(name, "-repartition") }

func topic(name string) string { return "Topic:" + name }
func group(id string) string   { return "Group:" + id }
func user(name string) string  { return "User:" + name }

func topicByID(image *metadata.Image, name *string, id [16]byte) string {
	if t := image.TopicByID(id); t != nil {
		return topic(t.Name)
	} else if name != nil {
		return topic(*name)
	}
	return topic(metadata.FormatID(id))
}

func configResource(kind kmsg.ConfigResourceType, name string) string {
	return strings.TrimSuffix(title(kind.String()), "Config") + ":" + name
}

func setting(name string, value *string) string {
	switch {
	case value == nil:
		return name
	case config.Sensitive(name):
		return name + "=[hidden]"
	}
	return name + "=" + config.HideURLSecrets(*value)
}

func (c *changes) ofTopics(image *metadata.Image, req kmsg.Request) {
	switch req := req.(type) {
	case *kmsg.CreateTopicsRequest:
		for _, t := range unless(req.ValidateOnly, req.Topics) {
			c.add(topic(t.Topic), 0, "created")
			for _, s := range t.Configs {
				c.add(topic(t.Topic), 0, "set %s", setting(s.Name, s.Value))
			}
		}
	case *kmsg.DeleteTopicsRequest:
		for _, t := range req.Topics {
			c.add(topicByID(image, t.Topic, t.TopicID), 0, "deleted")
		}
	case *kmsg.CreatePartitionsRequest:
		for _, t := range unless(req.ValidateOnly, req.Topics) {
			c.add(topic(t.Topic), 0, "%d partitions", t.Count)
		}
	case *kmsg.WriteTxnMarkersRequest:
		for _, m := range req.Markers {
			for _, t := range m.Topics {
				for _, p := range t.Partitions {
					c.add(topic(t.Topic), p, "abort producer %d in partition %d", m.ProducerID, p)
				}
			}
		}
	}
}

func unless[T any](validateOnly bool, items []T) []T {
	if validateOnly {
		return nil
	}
	return items
}

func (c *changes) ofDeletedRecords(t kmsg.DeleteRecordsRequestTopic) {
	for _, p := range t.Partitions {
		if purgedByStreams(t.Topic) { // With the offset, no entry would repeat.
			c.add(topic(t.Topic), p.Partition, "partition %d", p.Partition)
		} else {
			c.add(topic(t.Topic), p.Partition, "partition %d before offset %d", p.Partition, p.Offset)
		}
	}
}

func (c *changes) ofPartitions(req kmsg.Request) {
	switch req := req.(type) {
	case *kmsg.DeleteRecordsRequest:
		for _, t := range req.Topics {
			c.ofDeletedRecords(t)
		}
	case *kmsg.AlterPartitionAssignmentsRequest:
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				if p.Replicas == nil {
					c.add(topic(t.Topic), p.Partition, "cancel the move of partition %d", p.Partition)
				} else {
					c.add(topic(t.Topic), p.Partition, "partition %d to %v", p.Partition, p.Replicas)
				}
			}
		}
	case *kmsg.AlterReplicaLogDirsRequest:
		for _, d := range req.Dirs {
			for _, t := range d.Topics {
				for _, p := range t.Partitions {
					c.add(topic(t.Topic), p, "partition %d to %s", p, d.Dir)
				}
			}
		}
	}
}

func (c *changes) ofSettings(req kmsg.Request) {
	switch req := req.(type) {
	case *kmsg.AlterConfigsRequest:
		for _, r := range unless(req.ValidateOnly, req.Resources) {
			c.add(configResource(r.ResourceType, r.ResourceName), 0, "delete all")
			for _, s := range r.Configs {
				c.add(configResource(r.ResourceType, r.ResourceName), 0, "set %s", setting(s.Name, s.Value))
			}
		}
	case *kmsg.IncrementalAlterConfigsRequest:
		for _, r := range unless(req.ValidateOnly, req.Resources) {
			for _, s := range r.Configs {
				c.add(configResource(r.ResourceType, r.ResourceName), 0, "%s %s", strings.ToLower(s.Op.String()), setting(s.Name, s.Value))
			}
		}
	case *kmsg.AlterClientQuotasRequest:
		for _, e := range unless(req.ValidateOnly, req.Entries) {
			for _, op := range e.Ops {
				if op.Remove {
					c.add(quotaEntity(e.Entity), 0, "delete %s", op.Key)
				} else {
					c.add(quotaEntity(e.Entity), 0, "set %s=%s", op.Key, strconv.FormatFloat(op.Value, 'f', -1, 64))
				}
			}
		}
	}
}

func quotaEntity[Part kmsg.AlterClientQuotasRequestEntryEntity | kmsg.AlterClientQuotasResponseEntryEntity](parts []Part) string {
	var names []string
	for _, p := range parts {
		part := kmsg.AlterClientQuotasRequestEntryEntity(p)
		if part.Name == nil {
			part.Name = new("<default>")
		}
		names = append(names, part.Type+"="+*part.Name)
	}
	slices.Sort(names)
	return "Quota:" + strings.Join(names, ",")
}

func (c *changes) ofAccess(req kmsg.Request) {
	switch req := req.(type) {
	case *kmsg.CreateACLsRequest:
		for i, a := range req.Creations {
			c.add(Resource(a.ResourceType, a.ResourceName), int32(i), "%s", acl(a))
		}
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		for _, d := range req.Deletions {
			c.add(user(d.Name), 0, "delete the password")
		}
		for _, u := range req.Upsertions {
			c.add(user(u.Name), 0, "set a password")
		}
	}
}

func acl(a kmsg.CreateACLsRequestCreation) string {
	return fmt.Sprintf("%s %s for %s from %s, %s", title(a.PermissionType.String()), title(a.Operation.String()),
		a.Principal, a.Host, strings.ToLower(a.ResourcePatternType.String()))
}

func (c *changes) ofGroups(req kmsg.Request) {
	switch req := req.(type) {
	case *kmsg.DeleteGroupsRequest:
		for _, id := range req.Groups {
			c.add(group(id), 0, "deleted")
		}
	case *kmsg.OffsetDeleteRequest:
		for i, t := range req.Topics {
			c.add(group(req.Group), int32(i), "offsets of %s", t.Topic)
		}
	case *kmsg.OffsetCommitRequest:
		if req.Generation < 0 {
			c.add(group(req.Group), 0, "offsets, from outside the group")
		}
	case *kmsg.AlterShareGroupOffsetsRequest:
		for i, t := range req.Topics {
			c.add(group(req.GroupID), int32(i), "offsets of %s", t.Topic)
		}
	case *kmsg.DeleteShareGroupOffsetsRequest:
		for i, t := range req.Topics {
			c.add(group(req.GroupID), int32(i), "offsets of %s", t.Topic)
		}
	}
}

func (c *changes) ofCluster(req kmsg.Request) {
	switch req := req.(type) {
	case *kmsg.UnregisterBrokerRequest:
		c.add(cluster, 0, "broker %d", req.BrokerID)
	case *kmsg.AddRaftVoterRequest:
		c.add(cluster, 0, "voter %d", req.VoterID)
	case *kmsg.RemoveRaftVoterRequest:
		c.add(cluster, 0, "voter %d", req.VoterID)
	case *kmsg.UpdateFeaturesRequest:
		for _, f := range unless(req.ValidateOnly, req.FeatureUpdates) {
			c.add(cluster, 0, "%s=%d", f.Feature, f.MaxVersionLevel)
		}
	}
}

// inResponse adds the changes of requests that select what they act on.
func (c *changes) inResponse(resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.DeleteACLsResponse:
		for _, r := range resp.Results {
			for _, a := range r.MatchingACLs {
				if a.ErrorCode == 0 {
					c.add(Resource(a.ResourceType, a.ResourceName), 0, "%s", acl(kmsg.CreateACLsRequestCreation{
						ResourcePatternType: a.ResourcePatternType, Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
					}))
				}
			}
		}
	case *kmsg.ElectLeadersResponse:
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 {
					c.add(topic(t.Topic), p.Partition, "partition %d", p.Partition)
				}
			}
		}
	}
}
