package controller

import (
	"log/slog"
	"maps"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// brokerSetting returns the value that applies on a broker, unless that is
// only the built-in default. The key must be one of metadata.StatedKeys.
func brokerSetting(image *metadata.Image, id int32, key string) (string, bool) {
	layers := []map[string]string{image.Config(metadata.BrokerResource(id)), image.Config(metadata.ClusterResource())}
	if b := image.Broker(id); b != nil {
		layers = append(layers, b.Stated)
	}
	for _, layer := range layers {
		if value, ok := layer[key]; ok {
			return value, true
		}
	}
	return "", false
}

// allowsUnclean reports whether a partition may lose records to get a leader.
// Unless its topic decides, all of its replicas' brokers must agree. Kafka reads
// only the controller's file; here that speaks for brokers that say nothing.
func (d *decision) allowsUnclean(c *change) bool {
	isTrue := func(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "true") }
	if value, ok := c.topic.Config[metadata.UncleanElectionKey]; ok {
		return isTrue(value)
	}
	for _, id := range c.Replicas {
		value, stated := brokerSetting(c.image, id, metadata.UncleanElectionKey)
		if stated && !isTrue(value) || !stated && !d.config.Topic(nil).UncleanElection {
			return false
		}
	}
	return true
}

// honourStatedMinISR raises the cluster's min ISR to what a broker's file asks
// for. Kafka ignores the brokers' files, so dedicated controllers that do not
// repeat the setting silently weaken it.
//
// A statement counts once: an operator who lowers the setting afterwards is not
// overruled by the next restart, only reminded.
func (d *decision) honourStatedMinISR(b metadata.Registration, old *metadata.Broker) {
	stated, current := metadata.MinISRIn(b.Stated), d.image().DefaultMinISR()
	switch {
	case stated == 0 || stated == current:
	case stated < current || old != nil && metadata.MinISRIn(old.Stated) >= stated:
		d.noteBroker(slog.LevelWarn, b.ID, "states %s=%d, but the cluster-wide value is %d, and applies. To change it: tidemark configs --alter --entity-type brokers --entity-default --add-config %[1]s=%[2]d",
			metadata.MinISRKey, stated, current)
	default:
		settings := map[string]string{}
		maps.Copy(settings, d.image().Config(metadata.ClusterResource()))
		settings[metadata.MinISRKey] = strconv.Itoa(stated)
		d.setConfig(metadata.ClusterResource(), settings)
		d.noteBroker(slog.LevelInfo, b.ID, "states %s=%d, so the cluster-wide value rises to that from %d.", metadata.MinISRKey, stated, current)
	}
}

// setConfig replaces a resource's settings, and draws the consequences.
func (d *decision) setConfig(resource metadata.Resource, settings map[string]string) {
	before := d.image()
	old := before.Config(resource)
	if maps.Equal(old, settings) {
		return
	}
	record := &metadata.ConfigRecord{Resource: resource, Config: settings}
	if old[metadata.MinISRKey] == settings[metadata.MinISRKey] && old[metadata.UncleanElectionKey] == settings[metadata.UncleanElectionKey] {
		d.write(record)
		return
	}
	// A lower min ISR lets high watermarks move again, past the eligible
	// replicas. Those are struck off first, so that no prefix shows them.
	after, _ := before.Apply([]metadata.Record{record})
	for t := range after.Topics() {
		for index, p := range t.Partitions() {
			if len(p.ELR)+len(p.LastKnownELR) > 0 && len(p.ISR) >= after.MinISR(t, p) {
				c := newChange(before, before.TopicByID(t.ID), index, "its min ISR was lowered")
				c.ELR, c.LastKnownELR = nil, nil
				d.settle(c)
			}
		}
	}
	d.write(record)
	d.settleAll("its settings changed", func(p *metadata.Partition) bool { return leaderless(p) || p.Moving() })
}
