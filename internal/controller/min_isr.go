package controller

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// initialSettings returns the records of a new cluster's settings. A min ISR is
// stored if the controller's file states one, or if level 1 needs it.
func (d *decision) initialSettings(level int16) []metadata.Record {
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

// applyStatedMinISR makes the cluster's min ISR follow the brokers' files as b
// registers. Kafka ignores those, so dedicated controllers that do not repeat the
// setting silently weaken it.
//
// One file raises it, and it falls once every file agrees. A statement counts
// once: another value that an operator sets afterwards is not overruled by the
// next restart.
func (d *decision) applyStatedMinISR(b metadata.Registration, old *metadata.Broker) {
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
