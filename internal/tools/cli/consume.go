package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/admin/search"
	"github.com/tidemark-log/tidemark/internal/registry/serde"
)

// fetchBytes keeps a reply small enough for records to appear soon on a slow link.
const fetchBytes = 4 << 20

// silenceWarning tells of the timeouts after which the client fetches again without a word.
type silenceWarning struct{ *app }

func (w silenceWarning) OnBrokerRead(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if key == kmsg.Fetch.Int16() && errors.Is(err, os.ErrDeadlineExceeded) {
		w.warn("broker %d does not answer; trying again", broker.NodeID)
	}
}

type consumeTool struct {
	*app
	conn            *connection
	topic, include  string
	partition       int32
	offset          string
	fromBeginning   bool
	group           string
	share           shareFlags
	isolation       string
	maxRecords      int
	idleMillis      int
	formatterFile   string
	formatterValues []string
	raw             bool
	query           search.Query

	filter           *search.Filter
	commits          bool
	printed          int
	decoder          *serde.Decoder // nil with --raw
	warnedOfMismatch bool
}

func (a *app) consumeCommand() *cobra.Command {
	c := &consumeTool{app: a}
	cmd := &cobra.Command{
		Use:   "consume --topic NAME",
		Short: "Print records as lines",
		Long: `Print records as lines, with the flags of kafka-console-consumer.
Keys and values that name a schema in the cluster's registry are printed as JSON,
and the filters see them so. A record must pass every filter.
In a group, it commits exactly the records that it has printed or filtered out. In a
share group, it accepts each record once it is printed.`,
		Example: `  tidemark consume --topic orders --from-beginning --max-messages 10
  tidemark consume --topic orders --partition 2 --offset 500 --json
  tidemark consume --topic orders --from-beginning --field customer.id=42 --timeout-ms 2000
  tidemark consume --topic orders --group billing --formatter-property print.key=true
  tidemark consume --topic jobs --share workers`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	c.conn = a.connectionFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&c.topic, "topic", "", "the topic's `name`")
	f.StringVar(&c.include, "include", "", "read the topics that match this `pattern`")
	f.Int32Var(&c.partition, "partition", -1, "read only this `partition`; -1 reads all")
	f.StringVar(&c.offset, "offset", "", "with --partition, where to start: an `offset`, earliest or latest")
	f.BoolVar(&c.fromBeginning, "from-beginning", false, "start at the oldest record, unless the group has a committed offset")
	f.StringVar(&c.group, "group", "", "join the consumer group of this `name`")
	f.StringVar(&c.isolation, "isolation-level", "", "the `level`: read_uncommitted (default) or read_committed")
	f.IntVar(&c.maxRecords, "max-messages", -1, "stop after printing this `number` of records; -1 goes on")
	f.IntVar(&c.idleMillis, "timeout-ms", 0, "stop when no record has come for this many `milliseconds`")
	f.StringArrayVar(&c.formatterValues, "formatter-property", nil, "what to print, as `key=value`: print.key, print.offset, print.partition, print.delivery, print.timestamp, print.headers, key.separator...")
	f.StringVar(&c.formatterFile, "formatter-config", "", "a `file` of formatter properties")
	f.StringArrayVar(&c.conn.properties, "command-property", nil, "a consumer's setting, as `key=value`; repeatable")
	f.BoolVar(&c.raw, "raw", false, "print bytes as they are, even if they name a schema")
	f.Bool("skip-message-on-error", false, "") // A record that cannot be decoded is printed as it is.
	_ = f.MarkHidden("skip-message-on-error")
	alias(cmd, map[string]string{
		"property": "formatter-property", "consumer-property": "command-property", "consumer.config": "command-config", "whitelist": "include",
	})
	c.share.add(cmd)
	addFilterFlags(cmd, &c.query)
	cmd.MarkFlagsOneRequired("topic", "include")
	cmd.MarkFlagsMutuallyExclusive("topic", "include")
	cmd.MarkFlagsMutuallyExclusive("partition", "include")
	cmd.MarkFlagsMutuallyExclusive("partition", "group")
	cmd.MarkFlagsMutuallyExclusive("offset", "from-beginning")
	c.conn.completeFrom(cmd, "topic", (*ops.Client).TopicNames)
	c.conn.completeFrom(cmd, "group", (*ops.Client).GroupNames)
	c.conn.completeFrom(cmd, "share", (*ops.Client).GroupNames)
	completeWords(cmd, "isolation-level", "read_uncommitted", "read_committed")
	return cmd
}

func (c *consumeTool) start(settings *properties) (kgo.Offset, error) {
	earliest := settings.choice("auto.offset.reset", "latest", "earliest") == "earliest" || c.fromBeginning
	switch {
	case c.offset != "" && c.partition < 0:
		return kgo.Offset{}, usagef("--offset needs --partition")
	case c.offset == "earliest", c.offset == "" && earliest:
		return kgo.NewOffset().AtStart(), nil
	case c.offset == "latest", c.offset == "":
		return kgo.NewOffset().AtEnd(), nil
	}
	at, err := strconv.ParseUint(c.offset, 10, 63)
	if err != nil {
		return kgo.Offset{}, usagef("--offset %s: write a number, earliest or latest", c.offset)
	}
	return kgo.NewOffset().At(int64(at)), nil
}

// checkTopic reports whether the topic exists yet.
func (c *consumeTool) checkTopic(ctx context.Context) (exists bool, err error) {
	err = c.conn.with(ctx, func(ctx context.Context, cl *ops.Client) error {
		view, err := cl.View(ctx)
		if err != nil {
			return err
		}
		if c.partition >= 0 {
			_, err = view.RequirePartition(cluster.PartitionID{Topic: c.topic, Partition: c.partition})
		}
		exists = view.Topic(c.topic) != nil || c.include != ""
		return err
	})
	return exists, err
}

func (c *consumeTool) options(ctx context.Context) ([]kgo.Opt, error) {
	if c.share.group != "" {
		return c.shareOptions(ctx)
	} else if c.share.release || c.share.reject {
		return nil, usagef("--release and --reject need --share")
	}
	if c.isolation != "" {
		c.conn.properties = append(c.conn.properties, "isolation.level="+c.isolation)
	}
	values, err := c.conn.settings()
	if err != nil {
		return nil, err
	}
	settings := &properties{values: values}
	start, startErr := c.start(settings)
	options := append(c.groupOptions(settings), kgo.Rack(settings.text("client.rack", "")), kgo.FetchMaxWait(500*time.Millisecond),
		kgo.FetchMaxBytes(fetchBytes), kgo.WithHooks(silenceWarning{c.app}))
	if settings.choice("isolation.level", "read_uncommitted", "read_committed") == "read_committed" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	pattern, patternErr := topicPattern(c.include)
	if err := errors.Join(checkDestination(c.topic, c.partition), startErr, patternErr, settings.err()); err != nil {
		return nil, err
	}
	c.conn.warnUnused(settings)
	exists, err := c.checkTopic(ctx)
	if err != nil {
		return nil, err
	}
	if !exists {
		c.log.Printf("Topic %s does not exist yet; waiting for it.\n", c.topic)
		start = kgo.NewOffset().AtStart() // All that it will hold is new.
		options = append(options, kgo.MetadataMaxAge(time.Second))
	}
	switch {
	case c.partition >= 0:
		return append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: {c.partition: start}})), nil
	case c.include != "":
		options = append(options, kgo.ConsumeRegex(), kgo.ConsumeTopics(pattern.String()), kgo.MetadataMaxAge(5*time.Second))
	default:
		options = append(options, kgo.ConsumeTopics(c.topic))
	}
	return append(options, kgo.ConsumeResetOffset(start)), nil
}

func (c *consumeTool) groupOptions(settings *properties) []kgo.Opt {
	group := cmp.Or(c.group, settings.text("group.id", ""))
	if group == "" || c.partition >= 0 {
		return nil
	}
	// Java's consumers offer range first, and a group needs one assignor that all its members have.
	options := []kgo.Opt{kgo.ConsumerGroup(group), kgo.Balancers(kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.CooperativeStickyBalancer())}
	if instance := settings.text("group.instance.id", ""); instance != "" {
		options = append(options, kgo.InstanceID(instance))
	}
	if c.commits = settings.flag("enable.auto.commit", true); c.commits {
		return append(options, kgo.AutoCommitMarks())
	}
	return append(options, kgo.DisableAutoCommit())
}

func (c *consumeTool) run(ctx context.Context) error {
	settings, err := readProperties(c.formatterFile, "--formatter-property", c.formatterValues)
	if err != nil {
		return err
	}
	format := newRecordFormat(settings, c.json, c.out.Terminal())
	if err := settings.strictErr("--formatter-property"); err != nil {
		return err
	}
	if c.filter, err = c.query.Parse(); err != nil {
		return usagef("%v", err)
	}
	options, err := c.options(ctx)
	if err != nil {
		return err
	}
	cl, err := c.conn.open(ctx, options...)
	if err != nil {
		return err
	}
	defer cl.Close()
	if !c.raw {
		schemas, err := c.conn.schemaRegistry(cl)
		if err != nil {
			return err
		}
		defer schemas.Close()
		c.decoder = schemas.Decoder(ctx)
	}
	err = c.print(ctx, cl, format)
	if c.commits {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), cl.Timeout)
		defer cancel()
		if commitErr := cl.Kafka.CommitMarkedOffsets(last); commitErr != nil {
			err = errors.Join(err, fmt.Errorf("commit the group's offsets: %w", ops.WithHint(commitErr)))
		}
	}
	if c.share.group != "" {
		err = errors.Join(err, flushAcks(ctx, cl))
	}
	c.log.Printf("Processed a total of %d messages\n", c.printed)
	return err
}

func (c *consumeTool) print(ctx context.Context, cl *ops.Client, format *recordFormat) error {
	out := bufio.NewWriterSize(c.Stdout, 64<<10)
	if c.maxRecords < 0 {
		c.maxRecords = math.MaxInt
	}
	for c.printed < c.maxRecords {
		fetches, over := c.poll(ctx, cl)
		records, undecoded := c.write(out, format, fetches.Records())
		if err := out.Flush(); err != nil {
			return err
		}
		if c.commits {
			cl.Kafka.MarkCommitRecords(records...)
		} else if c.share.group != "" && len(records) > 0 { // No records would mean all.
			cl.Kafka.MarkAcks(c.share.acknowledgement(), records...)
		}
		if over || undecoded != nil {
			return undecoded
		}
		if err := c.fetchFailure(fetches); err != nil {
			return err
		}
	}
	return nil
}

// write prints the records that pass the filters, and returns all that it has dealt with.
func (c *consumeTool) write(out *bufio.Writer, format *recordFormat, records []*kgo.Record) ([]*kgo.Record, error) {
	for i, r := range records {
		if c.printed == c.maxRecords {
			return records[:i], nil
		}
		d, err := c.decode(r)
		if err != nil {
			return records[:i], err
		}
		if c.passes(r, d) {
			format.write(out, r, d)
			c.printed++
		}
	}
	return records, nil
}

// poll reports the end as over: an interrupt, or --timeout-ms without a record.
func (c *consumeTool) poll(ctx context.Context, cl *ops.Client) (fetches kgo.Fetches, over bool) {
	wait := ctx
	if c.idleMillis > 0 {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, time.Duration(c.idleMillis)*time.Millisecond)
		defer cancel()
	}
	most := 10_000
	if c.filter.Empty() {
		most = min(most, c.maxRecords-c.printed)
	}
	fetches = cl.Kafka.PollRecords(wait, most)
	return fetches, wait.Err() != nil && fetches.NumRecords() == 0
}

// fetchFailure warns of the errors that the client gets over by itself.
func (c *consumeTool) fetchFailure(fetches kgo.Fetches) error {
	for _, failure := range fetches.Errors() {
		err := ops.WithHint(failure.Err)
		if failure.Topic != "" {
			err = fmt.Errorf("%s: %w", failure.Topic, err)
		}
		_, truncated := errors.AsType[*kgo.ErrDataLoss](failure.Err)
		_, session := errors.AsType[*kgo.ErrGroupSession](failure.Err)
		code, coded := errors.AsType[*kerr.Error](failure.Err)
		rejoins := session && (!coded || code == kerr.UnknownMemberID || code == kerr.IllegalGeneration)
		if !truncated && !rejoins && !kerr.IsRetriable(failure.Err) {
			return err
		}
		c.warn("%v", err)
	}
	return nil
}
