package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
	"github.com/tidemark-log/tidemark/internal/tools/mirror"
)

// mirrorTimeout allows for large replies over a long distance.
const mirrorTimeout = 30 * time.Second

type mirrorTool struct {
	*app
	from, to        connection
	topics          []string
	include         string
	follow, cutOver bool
	accept          bool
	promote, yes    bool
	metricsAt       string
	metrics         mirror.Metrics
	lastLine        string
}

func (a *app) mirrorCommand() *cobra.Command {
	m := &mirrorTool{
		app:  a,
		from: connection{app: a, bootstrapFlag: "--from", configFlag: "--from-config"},
		to:   connection{app: a, bootstrapFlag: "--to", configFlag: "--to-config"},
	}
	cmd := &cobra.Command{
		Use:   "mirror",
		Short: "Copy topics and group offsets from Kafka or Tidemark, at the same offsets",
		Long: `Copy topics, their settings, their records at the same offsets, group offsets, ACLs and quotas from
a running Kafka or Tidemark cluster. It ends once it has caught up, and can be run again at any time
to go on. Producers cannot write to the copies until --cut-over. What cannot be copied is named,
and then the run fails and nothing is cut over. With --follow the target is a standby, which
--promote opens to producers when the source is lost.`,
		Example: `  tidemark mirror --from kafka:9092 --to tidemark:9092 --follow
  tidemark mirror --from kafka:9092 --to tidemark:9092 --cut-over
  tidemark mirror --to standby:9092 --promote`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return m.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&m.from.bootstrap, "from", "", "the source's brokers, as `host:port,...`")
	flags.StringVar(&m.to.bootstrap, "to", "", "the target's brokers, as `host:port,...`")
	flags.StringVar(&m.from.configFile, "from-config", "", "a Kafka client's properties `file`, for the source")
	flags.StringVar(&m.to.configFile, "to-config", "", "a Kafka client's properties `file`, for the target")
	flags.StringSliceVar(&m.topics, "topic", nil, "the `topics` to copy (default all but the internal ones)")
	flags.StringVar(&m.include, "include", "", "copy the topics whose whole name matches this `pattern`")
	flags.BoolVar(&m.follow, "follow", false, "go on copying until the cut-over")
	flags.BoolVar(&m.cutOver, "cut-over", false, "copy the rest from a source that is no longer written, and open the copies to producers")
	flags.BoolVar(&m.accept, "accept-differences", false, "succeed, and cut over, although something could not be copied")
	flags.BoolVar(&m.promote, "promote", false, "open the copies to producers as they are, without the source")
	flags.BoolVarP(&m.yes, "yes", "y", false, "with --promote, do not ask")
	flags.StringVar(&m.metricsAt, "metrics-listen", "", "serve the lag to Prometheus at `host:port`, with no login")
	cmd.MarkFlagsMutuallyExclusive("follow", "cut-over", "promote")
	for _, name := range []string{"from", "from-config", "accept-differences", "metrics-listen"} {
		cmd.MarkFlagsMutuallyExclusive("promote", name)
	}
	return cmd
}

func (m *mirrorTool) options() (opts mirror.Options, err error) {
	switch {
	case m.promote && m.to.bootstrap == "":
		return opts, usagef("name the cluster to promote, with --to")
	case !m.promote && (m.from.bootstrap == "" || m.to.bootstrap == ""):
		return opts, usagef("name both clusters, with --from and --to")
	case m.yes && !m.promote:
		return opts, usagef("--yes goes with --promote")
	}
	opts = mirror.Options{
		Topics: m.topics, Progress: m.progress, AcceptDifferences: m.accept,
		Warn: func(text string) { m.warn("%s", text) },
	}
	if m.follow {
		opts.Mode = mirror.Follow
	} else if m.cutOver {
		opts.Mode = mirror.CutOver
	}
	if m.include != "" {
		if opts.Include, err = topicPattern(m.include); err != nil {
			return opts, fmt.Errorf("--include: %w", err)
		}
	}
	settings, err := m.to.settings()
	if err != nil {
		return opts, err
	}
	security, err := m.to.security(settings)
	opts.Dialer = security.Dialer(appNetwork{wire.TCP(), m.app}, "tidemark-mirror")
	return opts, err
}

func (m *mirrorTool) run(ctx context.Context) error {
	opts, err := m.options()
	if err != nil {
		return err
	}
	if !m.promote {
		if opts.From, err = m.from.open(ctx, kgo.RequestTimeoutOverhead(mirrorTimeout)); err != nil {
			return fmt.Errorf("the source: %w", err)
		}
		defer opts.From.Close()
	}
	if opts.To, err = m.to.open(ctx); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	defer opts.To.Close()
	if m.promote {
		return m.runPromotion(ctx, opts)
	}
	stop, err := m.serveMetrics(ctx)
	if err != nil {
		return err
	}
	defer stop()
	status, err := mirror.Run(ctx, opts)
	if m.follow && errors.Is(err, context.Canceled) {
		err = nil
	}
	if err == nil || errors.Is(err, mirror.ErrDifferent) {
		m.result(status, func() { m.summarize(status) })
	}
	return err
}

func (m *mirrorTool) progress(s mirror.Status) {
	m.metrics.Set(s)
	bytes, lag := s.Totals()
	line := fmt.Sprintf("Copied %s. Lag: %d. Topics: %d. Groups: %d. Seconds behind: %d.",
		screen.Bytes(bytes), lag, len(s.Topics), s.Groups, int64(s.SecondsBehind(time.Now())))
	if line != m.lastLine {
		m.lastLine = line
		m.log.Printf("%s\n", line)
	}
}

func (m *mirrorTool) summarize(s mirror.Status) {
	var rows [][]any
	closed := false
	for _, t := range s.Topics {
		state := "cut over"
		if !t.CutOver {
			state, closed = "mirrored", true
		}
		rows = append(rows, []any{t.Topic, t.Partitions, screen.Bytes(t.Bytes), t.Lag, state})
	}
	m.out.Table("TOPIC\tPARTITIONS\tCOPIED\tLAG\tSTATE", rows)
	if closed {
		m.log.Printf("To finish, stop the source's producers and consumers, and run this with --cut-over.\n")
	}
	m.log.Printf("A mirror never copies the brokers' settings (such as super.users and the users of PLAIN), changes of passwords, delegation tokens or transactional ids.\n")
}
