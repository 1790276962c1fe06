package controller

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// brokerSetting returns the value that applies on a broker, or "" if that is
// only the built-in default. The key must be one of metadata.StatedKeys.
func brokerSetting(image *metadata.Image, id int32, key string) string {
	layers := []map[string]string{image.Config(metadata.BrokerResource(id)), image.Config(metadata.ClusterResource())}
	if b := image.Broker(id); b != nil {
		layers = append(layers, b.Stated)
	}
	for _, layer := range layers {
		if value, ok := layer[key]; ok {
			return value
		}
	}
	return ""
}

// allowsUnclean reports whether a partition may lose records to get a leader.
// Unless its topic decides, every broker must agree. Kafka reads only the
// active controller's file, whose value no broker can tell its clients.
func (d *decision) allowsUnclean(c *change) bool {
	isTrue := func(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "true") }
	if value, ok := c.topic.Config[metadata.UncleanElectionKey]; ok {
		return isTrue(value)
	}
	for b := range c.image.Brokers() {
		if !isTrue(brokerSetting(c.image, b.ID, metadata.UncleanElectionKey)) {
			return false
		}
	}
	return true
}

// foundingSettings returns the records of a new cluster's settings. A min ISR is
// stored if the controller's file states one, or if level 1 needs it.
func (d *decision) foundingSettings(level int16) []metadata.Record {
	if !d.config.States(metadata.MinISRKey) && level >= metadata.Level2 {
		return nil
	}
	minISR := max(1, metadata.MinISRIn(d.config.Raw("")))
	return []metadata.Record{&metadata.ConfigRecord{Resource: metadata.ClusterResource(), Config: map[string]string{metadata.MinISRKey: strconv.Itoa(minISR)}}}
}

// compareMinISR orders values of min.insync.replicas by safety. 0 stands for the
// key left out, which lies between 1 and 2.
func compareMinISR(a, b int) int {
	return cmp.Compare(cmp.Or(float64(a), 1.5), cmp.Or(float64(b), 1.5))
}

// statedMinISR returns the safest min ISR of the brokers' files.
func statedMinISR(image *metadata.Image) int {
	var values []int
	for b := range image.Brokers() {
		values = append(values, metadata.MinISRIn(b.Stated))
	}
	if len(values) == 0 {
		return 0
	}
	return slices.MaxFunc(values, compareMinISR)
}

// honourStatedMinISR makes the cluster's min ISR follow the brokers' files as b
// registers. Kafka ignores those, so dedicated controllers that do not repeat the
// setting silently weaken it.
//
// One file raises it, and it falls once every file agrees. A statement counts
// once: another value that an operator sets afterwards is not overruled by the
// next restart.
func (d *decision) honourStatedMinISR(b metadata.Registration, old *metadata.Broker) {
	image := d.image()
	after, _ := image.Apply([]metadata.Record{&metadata.BrokerRecord{Broker: metadata.Broker{Registration: b}}})
	d.noteDisagreements(image, after)
	stated, current, next := metadata.MinISRIn(b.Stated), image.DefaultMinISR(), statedMinISR(after)
	switch {
	case stated > 0 && compareMinISR(stated, current) > 0 && (old == nil || metadata.MinISRIn(old.Stated) < stated):
		d.setDefaultMinISR(stated)
		d.noteBroker(slog.LevelInfo, b.ID, "states %s=%d, so the cluster-wide value rises to that from %s.", metadata.MinISRKey, stated, minISRText(current))
	case current == statedMinISR(image) && next != current && (next > 0 || image.Level() >= metadata.Level2):
		d.setDefaultMinISR(next)
		d.noteBroker(slog.LevelInfo, b.ID, "makes %s the safest %s in the brokers' files, so the cluster-wide value changes to that from %s.",
			minISRText(next), metadata.MinISRKey, minISRText(current))
	case stated > 0 && stated != current:
		d.noteBroker(slog.LevelWarn, b.ID, "states %s=%d, but the cluster-wide value is %s, and applies. To change it: tidemark configs --alter --entity-type brokers --entity-default --add-config %[1]s=%[2]d",
			metadata.MinISRKey, stated, minISRText(current))
	}
}

func minISRText(minISR int) string {
	if minISR == 0 {
		return "the default (2 with three or more copies, else 1)"
	}
	return strconv.Itoa(minISR)
}

// setDefaultMinISR stores the cluster's min ISR, or removes it if it is 0.
func (d *decision) setDefaultMinISR(minISR int) {
	settings := map[string]string{}
	maps.Copy(settings, d.image().Config(metadata.ClusterResource()))
	if settings[metadata.MinISRKey] = strconv.Itoa(minISR); minISR == 0 {
		delete(settings, metadata.MinISRKey)
	}
	d.setConfig(metadata.ClusterResource(), settings)
}

// noteDisagreements names the differences between brokers that a change brings.
func (d *decision) noteDisagreements(before, after *metadata.Image) {
	known := before.Disagreements()
	for _, found := range after.Disagreements() {
		if !slices.ContainsFunc(known, func(k config.Disagreement) bool { return k.String() == found.String() }) {
			d.note(event.Broker, slog.LevelWarn, fmt.Sprintf("Brokers differ in a setting that has one value across the cluster: %s.", found))
		}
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
