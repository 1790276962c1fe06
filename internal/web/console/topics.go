package console

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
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
	Trend      trend          `json:"trend"`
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
	page := topicPage{paging: paging, Topic: r.rowOf(topic), Trend: trendOf(r.client.TopicTrend(t.Name), nil)}
	var indexes []int32
	for _, p := range shown {
		indexes = append(indexes, p.Partition)
	}
	logs := r.leaderLogs(t, indexes)
	for _, p := range shown {
		row := partitionRow{column: r.columnOf(p)}
		if log, answered := logs[p.Partition]; answered {
			row.Log = &extent{log.Start, log.HighWatermark, log.Bytes}
		}
		page.Partitions = append(page.Partitions, row)
	}
	if r.mayOnTopic(kmsg.ACLOperationDescribeConfigs, t.Name) {
		for _, e := range r.snapshot.Config.DescribeTopic(t.Config, topic.MinISR) {
			page.Settings = append(page.Settings, setting{e.Name, e.Value, e.Source == kmsg.ConfigSourceDynamicTopicConfig, e.Doc})
		}
	}
	return page, nil
}
