package cli

import (
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/search"
)

// addFilterFlags needs --share to be there: a share group would accept the records that are not printed.
func addFilterFlags(cmd *cobra.Command, q *search.Query) {
	f := cmd.Flags()
	f.StringVar(&q.Key, "key", "", "print only records with this `key`, in which * stands for any text")
	f.StringVar(&q.Contains, "contains", "", "print only records whose value has this `text`, in any case")
	f.StringArrayVar(&q.Headers, "header", nil, "print only records with this header, as `name[=value]`; repeatable")
	f.StringArrayVar(&q.Fields, "field", nil, "print only records whose JSON meets this `condition`, such as customer.id=42 or 'total>=100'; repeatable")
	for _, name := range []string{"key", "contains", "header", "field"} {
		cmd.MarkFlagsMutuallyExclusive("share", name)
	}
}

// decoded holds a record's key and value, each with its JSON if it has a schema.
type decoded struct{ key, value search.Field }

func (c *consumeTool) passes(r *kgo.Record, d decoded) bool {
	return c.filter.Empty() || c.filter.Match(d.key, d.value, wholeRecord(r, d).AllHeaders)
}

func wholeRecord(r *kgo.Record, d decoded) *search.Record {
	whole := &search.Record{
		PartitionID: cluster.PartitionID{Topic: r.Topic, Partition: r.Partition}, Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(),
		Key: d.key, Value: d.value, DeliveryCount: r.DeliveryCount(),
	}
	for _, h := range r.Headers {
		whole.Headers = append(whole.Headers, search.Header(h))
	}
	return whole
}
