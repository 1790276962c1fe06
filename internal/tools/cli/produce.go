package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

type produceTool struct {
	*app
	conn         *connection
	topic        string
	partition    int32
	sync, raw    bool
	key          string
	headers      []string
	readerFile   string
	readerValues []string
	window       sendWindow
	encoder      recordEncoder

	mu        sync.Mutex // guards what follows, and standard output
	delivered int
	failed    int
	failure   error // the first
}

// producerFlags maps the console producer's flags to the properties they set.
func producerFlags() map[string]string {
	return map[string]string{
		"request-required-acks": "acks", "compression-codec": "compression.type", "timeout": "linger.ms",
		"request-timeout-ms": "request.timeout.ms", "batch-size": "batch.size", "max-partition-memory-bytes": "batch.size",
		"max-block-ms": "max.block.ms", "max-memory-bytes": "buffer.memory", "message-send-max-retries": "retries",
		"metadata-expiry-ms": "metadata.max.age.ms", "retry-backoff-ms": "retry.backoff.ms", "socket-buffer-size": "send.buffer.bytes",
	}
}

func (a *app) produceCommand() *cobra.Command {
	p := &produceTool{app: a}
	cmd := &cobra.Command{
		Use:   "produce --topic NAME",
		Short: "Write lines of standard input as records",
		Long: `Write each line of standard input as a record, with the flags of kafka-console-producer.
It succeeds only if every record was acknowledged. With --json it prints where each one went.`,
		Example: `  echo hello | tidemark produce --topic greetings
  tidemark produce --topic orders --key-separator : --header source=import < orders.txt
  tidemark produce --topic orders --reader-property parse.key=true --compression-codec zstd
  echo '{"id": 7}' | tidemark produce --topic orders --value-subject orders-value`,
		Args: noArgs,
	}
	p.conn = a.connectionFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&p.topic, "topic", "", "the topic's `name`")
	f.Int32Var(&p.partition, "partition", -1, "write to this `partition`; -1 chooses by key")
	f.StringVar(&p.key, "key", "", "give every record this `key`")
	separator := f.String("key-separator", "", "take the key from each line, up to this `text`")
	f.StringArrayVar(&p.headers, "header", nil, "give every record this header, as `key=value`; repeatable")
	f.BoolVar(&p.sync, "sync", false, "wait for each record before sending the next")
	f.BoolVar(&p.raw, "raw", false, "keep a byte order mark, and carriage returns before line ends")
	f.StringArrayVar(&p.readerValues, "reader-property", nil, "how to split lines, as `key=value`: parse.key, key.separator, parse.headers, null.marker...")
	f.StringVar(&p.readerFile, "reader-config", "", "a `file` of reader properties")
	f.StringArrayVar(&p.conn.properties, "command-property", nil, "a producer's setting, as `key=value`; repeatable")
	p.encoder.addTo(cmd)
	f.String("request-required-acks", "all", "`acks`: all, 1 or 0")
	f.String("compression-codec", "none", "`codec`: none, gzip, snappy, lz4 or zstd")
	for name := range producerFlags() {
		if f.Lookup(name) == nil {
			f.String(name, "", "")
			_ = f.MarkHidden(name)
		}
	}
	alias(cmd, map[string]string{
		"property": "reader-property", "producer-property": "command-property", "producer.config": "command-config",
		"broker-list": "bootstrap-server", "acks": "request-required-acks",
	})
	_ = cmd.MarkFlagRequired("topic")
	cmd.MarkFlagsMutuallyExclusive("key", "key-separator")
	p.conn.completeFrom(cmd, "topic", (*ops.Client).TopicNames)
	completeWords(cmd, "compression-codec", "none", "gzip", "snappy", "lz4", "zstd")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for name, property := range producerFlags() {
			if f.Changed(name) {
				p.conn.properties = append(p.conn.properties, property+"="+f.Lookup(name).Value.String())
			}
		}
		if *separator != "" {
			p.readerValues = append(p.readerValues, "parse.key=true", "key.separator="+*separator)
		}
		return p.run(cmd.Context())
	}
	return cmd
}

func (p *produceTool) options() ([]kgo.Opt, error) {
	values, err := p.conn.settings()
	if err != nil {
		return nil, err
	}
	settings := &properties{values: values}
	acks := map[string]kgo.Acks{"all": kgo.AllISRAcks(), "-1": kgo.AllISRAcks(), "1": kgo.LeaderAck(), "0": kgo.NoAck()}[settings.choice("acks", "all", "-1", "1", "0")]
	codec := map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[settings.choice("compression.type", "none", "gzip", "snappy", "lz4", "zstd")]
	timeout := settings.millis("delivery.timeout.ms", 30*time.Second)
	p.window = sendWindow{deliveryTimeout: timeout, size: minSendWindow}
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(p.topic),
		kgo.AllowAutoTopicCreation(),
		kgo.RequiredAcks(acks),
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerLinger(settings.millis("linger.ms", 5*time.Millisecond)),
		kgo.ProducerBatchMaxBytes(settings.number("max.request.size", 1<<20)),
		kgo.RecordDeliveryTimeout(timeout),
		kgo.MaxBufferedBytes(int(settings.number("buffer.memory", 128<<20))),
	}
	if settings.flag("enable.idempotence", true) && acks == kgo.AllISRAcks() {
		// Nothing is sent after a failure, so giving up on a batch cannot reorder or repeat records.
		options = append(options, kgo.AllowIdempotentProduceCancellation())
	} else {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	if p.partition >= 0 {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	p.conn.warnUnused(settings)
	return options, settings.err()
}

func (p *produceTool) lineParser() (*lineParser, error) {
	settings, err := readProperties(p.readerFile, "--reader-property", p.readerValues)
	if err != nil {
		return nil, err
	}
	parser := newLineParser(settings)
	parser.template.Partition = p.partition
	if p.key != "" {
		parser.template.Key = []byte(p.key)
	}
	for _, header := range p.headers {
		name, value, ok := strings.Cut(header, "=")
		if !ok {
			return nil, usagef("--header takes key=value")
		}
		parser.template.Headers = append(parser.template.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return parser, settings.strictErr("--reader-property")
}

func (p *produceTool) run(ctx context.Context) error {
	parser, err := p.lineParser()
	if err = cmp.Or(checkDestination(p.topic, p.partition), err); err != nil {
		return err
	}
	options, err := p.options()
	if err != nil {
		return err
	}
	cl, err := p.conn.open(ctx, options...)
	if err != nil {
		return err
	}
	defer cl.Close()
	if err := p.checkPartition(ctx, cl); err != nil {
		return err
	}
	if err := p.encoder.load(ctx, p.conn, cl); err != nil {
		return err
	}
	if p.interactive {
		p.log.Printf("Type one record a line. Ctrl-D ends.\n")
	}
	// An interrupt or a failure stops the reading. What was read is still delivered.
	reading, stop := context.WithCancel(ctx)
	defer stop()
	sending := context.WithoutCancel(ctx)
	var inFlight sync.WaitGroup // Flush does not wait for a record that the client refuses to buffer.
	readErr := eachLine(reading, p.Stdin, p.raw, func(number int, line []byte) error {
		record, err := parser.parse(line)
		if err == nil {
			err = p.encoder.encode(record)
		}
		if err != nil {
			if p.encoder.skips(line) {
				return nil
			}
			return fmt.Errorf("line %d: %w", number, err)
		}
		full := p.window.add(record, time.Now())
		inFlight.Add(1)
		cl.Kafka.Produce(sending, record, func(r *kgo.Record, err error) {
			defer inFlight.Done()
			if p.recordResult(number, r, err); err != nil {
				stop()
			}
		})
		if p.sync || full {
			err = cl.Kafka.Flush(sending)
			inFlight.Wait()
			p.window.delivered(time.Now())
		}
		return err
	})
	err = errors.Join(cl.Kafka.Flush(sending), readErr)
	inFlight.Wait()
	return p.outcome(err)
}

// checkPartition lets a topic pass that does not exist, since writing may create it.
func (p *produceTool) checkPartition(ctx context.Context, cl *ops.Client) error {
	if p.partition < 0 {
		return nil
	}
	view, err := cl.View(ctx)
	if err != nil {
		return err
	}
	if view.Topic(p.topic) != nil {
		_, err = view.RequirePartition(cluster.PartitionID{Topic: p.topic, Partition: p.partition})
	}
	return err
}

func (p *produceTool) recordResult(line int, r *kgo.Record, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		if p.failed++; p.failure == nil {
			p.failure = fmt.Errorf("line %d: %w", line, ops.WithHint(err))
			if errors.Is(err, kerr.PolicyViolation) { // The client drops the broker's message.
				p.failure = fmt.Errorf("%w A topic that is being mirrored takes writes only after `tidemark mirror --cut-over`", p.failure)
			} else if errors.Is(err, kerr.InvalidRecord) {
				p.failure = fmt.Errorf("%w A compacted topic needs keys, and one that validates schemas needs --value-subject or --key-subject", p.failure)
			}
		}
		return
	}
	if p.delivered++; p.json {
		p.out.JSON(map[string]any{"line": line, "topic": r.Topic, "partition": r.Partition, "offset": r.Offset})
	}
}

func (p *produceTool) outcome(readErr error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.failure != nil:
		return fmt.Errorf("%w\nstopped with %s acknowledged, and %d sent but not acknowledged", p.failure, english.Plural(p.delivered, "record", ""), p.failed)
	case readErr != nil:
		return fmt.Errorf("%w\nstopped with %s acknowledged", readErr, english.Plural(p.delivered, "record", ""))
	case p.log.Terminal():
		p.log.Printf("Wrote %s to %s.\n", english.Plural(p.delivered, "record", ""), p.topic)
	}
	return nil
}
