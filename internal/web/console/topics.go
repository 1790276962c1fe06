package console

import (
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const listPage = 100

type topicRow struct {
	Name       string           `json:"name"`
	Internal   bool             `json:"internal"`
	Partitions int              `json:"partitions"`
	Factor     int              `json:"factor"`
	MinISR     int              `json:"minIsr"`
	Condition  doctor.Condition `json:"condition"` // of its worst partition
}

func rowOf(t *doctor.Topic, down []int32) topicRow {
	row := topicRow{Name: t.Name, Internal: t.Internal, Partitions: len(t.Partitions), Factor: t.Factor(), MinISR: t.MinISR}
	for _, p := range t.Partitions {
		row.Condition = max(row.Condition, t.Condition(p, down))
	}
	return row
}

func (v *visit) topics() (any, error) {
	var page struct {
		paging
		Topics []topicRow `json:"topics"`
	}
	matches, down := v.matcher(), v.facts.Down()
	shown, paging := pageOf(v, slices.DeleteFunc(internalLast(v.facts.Topics), func(t *doctor.Topic) bool { return !matches(t.Name) }), listPage)
	page.paging, page.Topics = paging, []topicRow{}
	for _, t := range shown {
		page.Topics = append(page.Topics, rowOf(t, down))
	}
	return page, nil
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

func (v *visit) topicPage() (any, error) {
	t, err := v.topic()
	if err != nil {
		return nil, err
	}
	facts, down := v.survey.Topic(t), v.facts.Down()
	shown, paging := pageOf(v, facts.Partitions, listPage)
	page := topicPage{paging: paging, Topic: rowOf(facts, down)}
	columns, extents := make([]column, len(shown)), v.extents(t, shown)
	for i, p := range shown {
		columns[i] = column{Topic: t.Name, Index: p.Index, Condition: facts.Condition(p, down)}
	}
	v.fillStates(columns)
	for _, c := range columns {
		page.Partitions = append(page.Partitions, partitionRow{c, extents[c.Index]})
	}
	if v.mayOnTopic(kmsg.ACLOperationDescribeConfigs, t.Name) {
		for _, e := range v.survey.Config.DescribeTopic(t.Config, v.survey.Image.TopicMinISR(t)) {
			page.Settings = append(page.Settings, setting{e.Name, e.Value, e.Source == kmsg.ConfigSourceDynamicTopicConfig, e.Doc})
		}
	}
	return page, nil
}

// extents asks the leaders of the partitions how long their logs are.
func (v *visit) extents(t *metadata.Topic, partitions []doctor.Partition) map[int32]*extent {
	wanted := map[int32][]metadata.PartitionID{}
	for _, p := range partitions {
		wanted[p.Leader] = append(wanted[p.Leader], metadata.PartitionID{TopicID: t.ID, Index: p.Index})
	}
	extents := map[int32]*extent{}
	for _, copies := range v.node.Cluster.Copies(v.r.Context(), wanted) {
		for _, c := range copies {
			extents[c.Partition] = &extent{c.Start, c.HighWatermark, c.Bytes}
		}
	}
	return extents
}

func (v *visit) records() (any, error) {
	t, err := v.topic()
	if err != nil {
		return nil, err
	}
	if !v.mayOnTopic(kmsg.ACLOperationRead, t.Name) {
		return nil, refuse(http.StatusForbidden, "%s lacks the right to Read the topic %s.", v.who.Principal, t.Name)
	}
	id, err := v.partitionOf(t)
	if err != nil {
		return nil, err
	}
	records, err := v.node.Cluster.Records(v.r.Context(), inspect.Place{PartitionID: id, Offset: v.number("offset", -1)})
	return struct {
		inspect.Page
		Size       int   `json:"size"`
		Partitions int32 `json:"partitions"`
	}{records, inspect.PageRecords, t.NumPartitions()}, err
}
