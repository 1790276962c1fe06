package sim

import (
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/controller/raft"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/test/checker"
)

// backup is the metadata log of each controller, all taken at one moment.
type backup map[*machine][]byte

func (m *machine) metadataLog() string {
	return path.Join(m.config.MetadataDir, raft.Folder, "metadata.log")
}

func (w *world) backUpMetadata() backup {
	b := backup{}
	for _, id := range w.plan.controllers {
		m := w.machine(id)
		if data, err := vfs.ReadFile(m.disk.Clone(), m.metadataLog()); err == nil {
			b[m] = data
		}
	}
	return b
}

func (b backup) restore() (err error) {
	for m, data := range b {
		err = errors.Join(err, vfs.WriteAtomic(m.disk.Mount(), m.metadataLog(), data))
	}
	return err
}

// restoreMetadata stops every node, and puts back older metadata logs, or loses all
// but one. The operator then follows the runbook.
func (s *injection) restoreMetadata() {
	others := s.claimOthers(func(*machine) bool { return true })
	defer func() {
		for _, m := range others {
			s.release(m)
		}
	}()
	if len(others)+1 < len(s.machines) {
		return
	}
	saved := s.backUpMetadata()
	// A controller that was just wiped has no log to save. It would keep its later one, and leave nothing to recover.
	if len(saved) < len(s.plan.controllers) || !s.advanceMetadata() {
		return
	}
	for _, m := range shuffled(s.rng, s.machines) {
		m.stop()
	}
	var err error
	if s.rng.IntN(3) > 0 {
		s.timeline.note("restored-metadata", "all nodes have stopped, and the metadata logs are put back from a backup")
		err = saved.restore()
	} else {
		lost := shuffled(s.rng, s.plan.controllers)[1:]
		s.timeline.note("lost-quorum", "all nodes have stopped, and controllers %v lose their metadata logs", lost)
		for _, id := range lost {
			m := s.machine(id)
			err = errors.Join(err, m.disk.RemoveAll(path.Dir(m.metadataLog())))
		}
	}
	if err != nil {
		s.history.Report(checker.Stuck, "the metadata logs could not be replaced: %v", err)
	}
	for _, m := range shuffled(s.rng, s.machines) {
		s.start(m)
	}
	s.hold()
	s.recoverMetadata(s.machine(pick(s.rng, s.plan.controllers)))
	s.awaitVoters()
}

// awaitVoters ends the runbook. Until the others have joined the recovered
// controller, the quorum cannot spare a disk.
func (s *injection) awaitVoters() {
	c := s.newClient()
	defer c.close()
	for c.checkVoters() != nil {
		if !s.wait(250 * time.Millisecond) {
			return
		}
	}
}

// advanceMetadata restarts a broker, and reports whether all brokers learn of that. One that
// has seen nothing since a backup could not tell it from the present.
func (s *injection) advanceMetadata() bool {
	m := s.machine(pick(s.rng, s.plan.brokers))
	before := s.image().Broker(m.id)
	s.timeline.note("restart", "%s is asked to stop", m.host)
	m.stop()
	s.start(m)
	behind := func(id int32) bool {
		image := s.machine(id).image()
		return before == nil || image == nil || image.Broker(m.id) == nil || image.Broker(m.id).Epoch <= before.Epoch
	}
	for slices.ContainsFunc(s.plan.brokers, behind) {
		if !s.wait(250 * time.Millisecond) {
			return false
		}
	}
	return true
}

// recoverMetadata runs `tidemark controllers recover` until every broker answers it.
func (s *injection) recoverMetadata(m *machine) {
	m.stop()
	defer s.start(m)
	s.await("the metadata could not be recovered", func() error {
		plan, err := m.planRecovery(node.RecoveryOptions{Brokers: []string{brokerAt(pick(s.rng, s.plan.brokers))}})
		if err == nil {
			err = plan.Apply(s.world.ctx, nil)
		}
		if err != nil {
			return fmt.Errorf("on %s: %w", m.host, err)
		}
		s.timeline.note("recovered-metadata", "the operator recovers the metadata on %s, from %v", m.host, plan.Base)
		return nil
	})
}

// asCommand is what a command on the machine sees, with its node's settings.
func (m *machine) asCommand() node.Options {
	return node.Options{Config: m.config, FS: m.disk.Mount(), Network: m.world.net.Host(m.host), Logger: slog.New(slog.DiscardHandler)}
}

// planRecovery is `tidemark controllers recover`, as far as its question.
func (m *machine) planRecovery(where node.RecoveryOptions) (*node.Recovery, error) {
	return node.PlanRecovery(m.world.ctx, m.asCommand(), where)
}

// says reports whether a host has logged the text, or has exited with it.
func (t *timeline) says(host, text string) bool {
	for line := range strings.Lines(t.String()) {
		if strings.Contains(line, " "+host+" ") && strings.Contains(line, text) {
			return true
		}
	}
	return false
}
