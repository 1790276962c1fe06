package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/node"
)

func (a *app) takeBackCommand() *cobra.Command {
	r, topic := &recoverTool{app: a}, ""
	cmd := &cobra.Command{
		Use:   "take-back [server.properties]",
		Short: "Take in a topic whose logs the brokers have set aside",
		Long: `List the topics that the metadata lacks, and whose logs brokers have set aside.
With --topic, create one of them again from those logs. Its settings are lost, so
it keeps all records until you set its retention. Run this on any node's machine,
with its settings, while the cluster runs.`,
		Example: `  tidemark controllers take-back server.properties
  tidemark controllers take-back server.properties --topic orders`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return r.takeBack(cmd.Context(), strings.Join(args, ""), topic)
		},
	}
	r.nodeFlags(cmd)
	cmd.Flags().StringVar(&topic, "topic", "", "the `name` or the id of the topic to take back")
	return cmd
}

func (r *recoverTool) takeBack(ctx context.Context, path, topic string) error {
	options, err := r.nodeOptions(path)
	if err != nil {
		return err
	}
	lost, err := node.FindLostTopics(ctx, options, r.where.Brokers)
	if err != nil {
		return err
	}
	for _, problem := range lost.Problems {
		r.warn("%v", problem)
	}
	if topic == "" {
		r.listLost(lost.Topics)
		return nil
	}
	named := slices.DeleteFunc(lost.Topics, func(t controller.TakeBack) bool { return t.Topic != topic && metadata.FormatID(t.ID) != topic })
	switch {
	case len(named) == 0:
		return fmt.Errorf("no broker has set aside logs of a lost topic %q: leave out --topic to list them", topic)
	case len(named) > 1:
		return fmt.Errorf("%d lost topics had the name %q: give the id of one, which this command lists without --topic", len(named), topic)
	}
	if err := lost.TakeBack(ctx, named[0], r.without); err != nil {
		return fmt.Errorf("take back %s: %w", named[0].Topic, err)
	}
	r.result(map[string]any{"topic": named[0].Topic, "partitions": len(named[0].Holders)}, func() {
		r.out.Printf("Topic %s is back. Set its retention and other settings with `tidemark configs`.\n", named[0].Topic)
	})
	return nil
}

func (r *recoverTool) listLost(topics []controller.TakeBack) {
	var rows [][]any
	listed := []map[string]any{}
	for _, t := range topics {
		brokers := cluster.IDs(slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Holders...)))))
		rows = append(rows, []any{t.Topic, metadata.FormatID(t.ID), len(t.Holders), brokers})
		listed = append(listed, map[string]any{"topic": t.Topic, "id": metadata.FormatID(t.ID), "partitions": len(t.Holders), "brokers": brokers})
	}
	r.result(map[string]any{"topics": listed}, func() {
		if len(rows) == 0 {
			r.out.Printf("No broker has set aside the logs of a lost topic.\n")
		} else {
			r.out.Table("TOPIC\tID\tPARTITIONS\tBROKERS", rows)
		}
	})
}
