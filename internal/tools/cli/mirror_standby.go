package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tidemark-log/tidemark/internal/tools/mirror"
)

// serveMetrics returns a function that stops serving.
func (m *mirrorTool) serveMetrics(ctx context.Context) (stop func(), err error) {
	if m.metricsAt == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.metricsAt)
	if err != nil {
		return nil, fmt.Errorf("--metrics-listen: %w", err)
	}
	registry, routes := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(&m.metrics)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	server, ended := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute}, make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	return func() {
		server.Close()
		<-ended
	}, nil
}

func (m *mirrorTool) runPromotion(ctx context.Context, opts mirror.Options) error {
	done, err := mirror.Promote(ctx, opts, func(topics []string) error {
		if !m.yes {
			m.log.Printf("The mirrored topics are: %s\n", strings.Join(topics, ", "))
		}
		return m.confirm(ctx, m.yes, "open "+english.Plural(len(topics), "topic", "")+" to producers, and give up whatever is not copied yet")
	})
	if err != nil {
		return err
	}
	m.result(done, func() {
		for _, a := range done.Aborted {
			m.out.Printf("Aborted the transaction that was open in %s-%d from offset %d.\n", a.Topic, a.Partition, a.FirstOffset)
		}
		m.out.Printf("Promoted %s.\n", strings.Join(done.Topics, ", "))
	})
	return nil
}
