package console

import (
	"net/http"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/web"
)

const listPage = 100

type topicRow struct {
	Name       string `json:"name"`
	Internal   bool   `json:"internal"`
	Partitions int    `json:"partitions"`
	Factor     int    `json:"factor"`
	MinISR     int    `json:"minIsr"`
	Condition  string `json:"condition"` // of its worst partition
}

func (r *request) rowOf(t *cluster.Topic) topicRow {
	worst := cluster.Healthy
	for _, p := range t.Partitions {
		if c := r.view.Condition(t, p); c.Compare(worst) < 0 {
			worst = c
		}
	}
	return topicRow{Name: t.Name, Internal: t.Internal, Partitions: len(t.Partitions), Factor: t.Factor(), MinISR: t.MinISR, Condition: conditionName(worst)}
}

func (r *request) topics() (any, error) {
	shown, paged := pageOf(r, r.matchingTopics(), listPage)
	rows := []topicRow{}
	for _, t := range shown {
		rows = append(rows, r.rowOf(t))
	}
	return struct {
		paging
		Topics []topicRow `json:"topics"`
	}{paged, rows}, nil
}

type topicPage struct {
	paging
	Topic      topicRow       `json:"topic"`
	Partitions []partitionRow `json:"partitions"`
	// Settings is nil for a user who may not see them.
	Settings []setting `json:"settings"`
}

type partitionRow struct {
	column
	// Log is the leader's, if it answered.
	Log *extent `json:"log"`
}

type extent struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	Bytes int64 `json:"bytes"`
}

type setting struct {
	Name  string  `json:"name"`
	Value *string `json:"value"`
	Own   bool    `json:"own"`
	Doc   string  `json:"doc"`
}

func (r *request) topicPage() (any, error) {
	t, err := r.topic()
	if err != nil {
		return nil, err
	}
	topic := r.view.Topic(t.Name)
	shown, paging := pageOf(r, topic.Partitions, listPage)
	page, extents := topicPage{paging: paging, Topic: r.rowOf(topic)}, r.extents(t, shown)
	for _, p := range shown {
		page.Partitions = append(page.Partitions, partitionRow{r.columnOf(p), extents[p.Partition]})
	}
	if r.mayOnTopic(kmsg.ACLOperationDescribeConfigs, t.Name) {
		for _, e := range r.snapshot.Config.DescribeTopic(t.Config, topic.MinISR) {
			page.Settings = append(page.Settings, setting{e.Name, e.Value, e.Source == kmsg.ConfigSourceDynamicTopicConfig, e.Doc})
		}
	}
	return page, nil
}

// extents asks the leaders of the partitions how long their logs are.
func (r *request) extents(t *metadata.Topic, partitions []*cluster.Partition) map[int32]*extent {
	wanted := map[int32][]status.PartitionID{}
	for _, p := range partitions {
		wanted[p.Leader] = append(wanted[p.Leader], status.PartitionID{TopicID: t.ID, Index: p.Partition})
	}
	extents := map[int32]*extent{}
	for _, logs := range r.client.ReplicaLogs(r.Context(), wanted) {
		for _, c := range logs {
			extents[c.Partition] = &extent{c.Start, c.HighWatermark, c.Bytes}
		}
	}
	return extents
}

func (r *request) records() (any, error) {
	// A port that is open to the network for metrics and probes must not show records to anyone who reaches it.
	if r.Identity.User == auth.Anonymous && !r.LoopbackOnly && r.controls == nil {
		return nil, web.Errorf(http.StatusForbidden, "Records are shown only after a login, or if tidemark.http.listen is a loopback address. Use `tidemark consume`.")
	}
	t, err := r.topic()
	if err != nil {
		return nil, err
	}
	if !r.mayOnTopic(kmsg.ACLOperationRead, t.Name) {
		return nil, web.Errorf(http.StatusForbidden, "%s lacks the right to Read the topic %s.", r.Identity.Principal, t.Name)
	}
	id, err := r.partitionOf(t)
	if err != nil {
		return nil, err
	}
	records, err := r.client.Records(r.Context(), status.PartitionOffset{PartitionID: id, Offset: r.number("offset", -1)})
	return struct {
		status.Page
		Decoded    map[int64]decodedRecord `json:"decoded"`
		Size       int                     `json:"size"`
		Partitions int32                   `json:"partitions"`
	}{records, r.decode(t.Name, records.Records), status.PageRecords, t.NumPartitions()}, err
}
