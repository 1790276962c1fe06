package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// shareRecords is the most records that one fetch takes from the other members.
const shareRecords = 500

// shareFlags are those of `tidemark consume` as a member of a share group.
type shareFlags struct {
	group           string
	release, reject bool
}

func (s *shareFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&s.group, "share", "", "take records from the queue of the share group of this `name`")
	f.BoolVar(&s.release, "release", false, "with --share, give each record back to be delivered again")
	f.BoolVar(&s.reject, "reject", false, "with --share, reject each record")
	for _, other := range []string{"group", "partition", "include", "offset"} {
		cmd.MarkFlagsMutuallyExclusive("share", other)
	}
	cmd.MarkFlagsMutuallyExclusive("release", "reject")
}

// acknowledgement returns what becomes of a record once it is printed.
func (s *shareFlags) acknowledgement() kgo.AckStatus {
	switch {
	case s.release:
		return kgo.AckRelease
	case s.reject:
		return kgo.AckReject
	}
	return kgo.AckAccept
}

func (c *consumeTool) shareOptions(ctx context.Context) ([]kgo.Opt, error) {
	const setting = "%s is a setting of the whole share group: tidemark configs --alter --group NAME --add-config %s"
	switch {
	case c.fromBeginning:
		return nil, usagef(setting, "--from-beginning", "share.auto.offset.reset=earliest")
	case c.isolation != "":
		return nil, usagef(setting, "--isolation-level", "share.isolation.level=read_committed")
	}
	values, err := c.conn.settings()
	if err = cmp.Or(err, checkDestination(c.topic, c.partition)); err != nil {
		return nil, err
	}
	c.conn.warnUnused(&properties{values: values})
	exists, err := c.checkTopic(ctx)
	if err == nil {
		err = c.conn.with(ctx, c.share.check)
	}
	if err != nil {
		return nil, err
	}
	most := shareRecords
	if c.maxRecords > 0 {
		most = min(most, c.maxRecords)
	}
	// A record that is fetched and not printed has used up a delivery, so none is fetched ahead.
	options := []kgo.Opt{
		kgo.ShareGroup(c.share.group), kgo.ConsumeTopics(c.topic), kgo.FetchMaxWait(500 * time.Millisecond), kgo.FetchMaxBytes(fetchBytes),
		kgo.ShareMaxRecords(int32(most)), kgo.ShareMaxRecordsStrict(), kgo.ShareAckCallback(c.warnOfLostAcks),
	}
	if !exists {
		c.log.Printf("Topic %s does not exist yet; waiting for it.\n", c.topic)
		options = append(options, kgo.MetadataMaxAge(time.Second))
	}
	return options, nil
}

// check explains what the client would not: it tries to join a group of another type for ever, without a word.
func (s *shareFlags) check(ctx context.Context, cl *ops.Client) error {
	if described, _ := cl.Admin.DescribeShareGroups(ctx, s.group); errors.Is(described[s.group].Err, kerr.UnsupportedVersion) {
		return errors.New("the cluster has share groups turned off: after an upgrade, run `tidemark cluster-level raise`; otherwise raise the feature share.version")
	}
	if group, _ := cl.DescribeGroup(ctx, s.group); group != nil && group.Type != ops.ShareGroup { // Joining reports other failures.
		return fmt.Errorf("group '%s' is a %s group, and not a share group: choose another name, or delete it", s.group, group.Type)
	}
	return nil
}

func (c *consumeTool) warnOfLostAcks(_ *kgo.Client, results kgo.ShareAckResults) {
	if err := results.Error(); err != nil {
		c.warn("some records that were printed may be delivered again: %v", ops.WithHint(err))
	}
}

// flushAcks waits for the last acknowledgements. Closing the client then releases the rest.
func flushAcks(ctx context.Context, cl *ops.Client) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cl.Timeout)
	defer cancel()
	if err := cl.Kafka.FlushAcks(ctx); err != nil {
		return fmt.Errorf("acknowledge the last records, which will be delivered again: %w", err)
	}
	return nil
}
