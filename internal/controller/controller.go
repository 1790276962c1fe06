// Package controller makes every decision about a cluster: who is a member, where
// replicas live, who leads, and what is in sync. It does the work of Kafka's
// QuorumController (KIP-631), on Raft and on ZooKeeper alike.
//
// It is a pure state machine: (image, event, time) gives (records, reply, notes). It
// has no clock, socket, file, goroutine or lock: its caller passes it one event at a
// time. What it keeps between events, such as log reports, can be lost at any moment.
//
// Leaders are chosen in leader_election.go, and every change to a partition passes
// through partition_change.go.
package controller

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Options configure a Controller.
type Options struct {
	// Config returns the settings of the node that the controller runs on.
	Config func() *config.Node
	// Random is the source of topic ids. Nil means crypto/rand.
	Random io.Reader
	// Background, if set, runs a long computation away from the decisions, and then has
	// the controller handle the event that it returns.
	Background func(compute func() Event)
	// Survey, if set, asks the active brokers for their disks and loads, and returns the
	// answers by broker. It is called only within such a computation.
	Survey func(*metadata.Image) map[int32]status.Summary
}

// Controller decides for one term as the active controller. Drop it when a commit
// fails.
type Controller struct {
	options      Options
	recoveries   map[metadata.PartitionID]*uncleanRecovery
	balancer     balancer
	newTopics    map[[16]byte]newTopic
	termRecorded bool // see recordTerm
}

// New returns a controller whose first event must be TakeOver.
func New(options Options) *Controller {
	if options.Random == nil {
		options.Random = rand.Reader
	}
	return &Controller{options: options, recoveries: map[metadata.PartitionID]*uncleanRecovery{}, newTopics: map[[16]byte]newTopic{}}
}

// Handle decides on an event. The image must include all earlier results.
func (c *Controller) Handle(image *metadata.Image, e Event, now time.Time) Result {
	return c.HandleInSteps(image, e, now, nil)
}

// HandleInSteps is Handle, but gives all steps of an admin request except the last to
// the stepper, if that is not nil.
func (c *Controller) HandleInSteps(image *metadata.Image, e Event, now time.Time, stepper Stepper) Result {
	d := decision{Controller: c, config: c.options.Config(), now: now, applied: image, stepper: stepper}
	reply, err := e.decide(&d)
	if d.stepErr != nil {
		return Result{Err: d.stepErr}
	}
	d.result.Reply, d.result.Err = reply, err
	return d.result
}

// decision is the work on one event.
type decision struct {
	*Controller
	config *config.Node
	now    time.Time
	result Result
	admin  Admin // the event, if it is one

	stepper Stepper
	stepErr error // why the request was cut short
	records int   // in this step

	applied *metadata.Image
	pending []metadata.Record // written, but not yet in applied
}

// image returns the metadata as the records written so far leave it.
func (d *decision) image() *metadata.Image {
	if len(d.pending) > 0 {
		d.applied, _ = d.applied.Apply(d.pending)
		d.pending = nil
	}
	return d.applied
}

// write adds records that must be committed together.
func (d *decision) write(records ...metadata.Record) {
	groups := d.result.Groups
	if len(groups) == 0 || len(groups[len(groups)-1])+len(records) > MaxGroup {
		groups = append(groups, nil)
	}
	groups[len(groups)-1] = append(groups[len(groups)-1], records...)
	d.result.Groups = groups
	d.records += len(records)
	d.pending = append(d.pending, records...)
}

func (d *decision) note(kind event.Kind, level slog.Level, message string, attrs ...slog.Attr) {
	d.result.Notes = append(d.result.Notes, Note{kind, level, message, append(attrs, kind.Attr())})
}

func (e TakeOver) decide(d *decision) (any, error) {
	// A store may have given the cluster its id, and nothing else.
	if d.image().Level() == 0 {
		d.bootstrap(cmp.Or(d.image().ClusterID, e.ClusterID), cmp.Or(e.Level, metadata.MaxLevel))
	}
	d.recordTerm()
	d.balancer.start(d.now, d.config)
	d.reconcileAll("its broker was fenced or began to shut down under the last controller", nil)
	return nil, nil
}

func (d *decision) bootstrap(clusterID string, level int16) {
	records := []metadata.Record{&metadata.ClusterRecord{ID: clusterID}}
	for _, f := range metadata.SupportedFeatures() {
		if f.Name == metadata.LevelFeature {
			f.Max = level
		}
		if f.Since <= level {
			records = append(records, &metadata.FeatureRecord{Name: f.Name, Level: f.Max, Epoch: 1})
		}
	}
	d.write(append(records, d.initialSettings(level)...)...)
	d.note(event.Controller, slog.LevelInfo, fmt.Sprintf("Cluster %s was founded.", clusterID))
}

func (Tick) decide(d *decision) (any, error) {
	d.recordTerm()
	d.expireReportWaits()
	d.growInternalTopics()
	d.growNewTopics()
	d.balanceLeaders()
	d.balanceReplicas()
	return nil, nil
}

// recordTerm writes the record with this term's random id, as soon as the cluster level
// allows it. Brokers use the id to detect metadata that was restored from a backup.
func (d *decision) recordTerm() {
	if d.termRecorded || d.image().Level() < metadata.Level2 {
		return
	}
	var id [16]byte
	if _, err := io.ReadFull(d.options.Random, id[:]); err == nil {
		d.write(d.image().NextTerm(id))
		d.termRecorded = true
	}
}
