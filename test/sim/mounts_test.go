package sim

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// volumeOf is where a directory's content is kept while it is not mounted.
func volumeOf(dir string) string { return "/unmounted" + dir }

// unmount leaves empty mount points in place of directories. The node must be down.
func (m *machine) unmount(dirs ...string) {
	for _, dir := range dirs {
		_ = m.disk.MkdirAll(volumeOf(""))
		_ = m.disk.Rename(dir, volumeOf(dir)) // A disk that was just wiped has none.
	}
	_ = m.disk.SyncDir("/")
}

// mount undoes unmount, and so hides all that was written to the mount points.
func (m *machine) mount(dirs ...string) {
	for _, dir := range dirs {
		_ = m.disk.RemoveAll(dir)
		_ = m.disk.Rename(volumeOf(dir), dir)
	}
	_ = m.disk.SyncDir("/")
}

// missVolume runs the target for a while without one of its log directories.
func (s *injection) missVolume() {
	s.withoutVolumes([]*machine{s.target}, pick(s.rng, s.plan.logDirs))
}

// missAllVolumes does that to every broker and directory, if the metadata lies elsewhere.
func (s *injection) missAllVolumes() {
	targets := s.claimOthers(func(m *machine) bool { return m.config.Broker })
	for _, m := range targets {
		defer s.release(m)
	}
	if s.target.config.Broker {
		targets = append(targets, s.target)
	}
	holdsMetadata := func(m *machine) bool {
		return m.config.Controller && !s.plan.metadataApart
	}
	if len(targets) == len(s.plan.brokers) && !slices.ContainsFunc(targets, holdsMetadata) {
		s.withoutVolumes(targets, s.plan.logDirs...)
	}
}

func (s *injection) withoutVolumes(targets []*machine, dirs ...string) {
	reboot := func(change func(*machine, ...string)) {
		for _, m := range targets {
			s.takeDown(m, s.rng.Uint64())
			change(m, dirs...)
		}
		for _, m := range shuffled(s.rng, targets) {
			s.wait(upTo(s.rng, 4*time.Second))
			s.start(m)
		}
	}
	s.timeline.note("missing-volume", "%d machines will start without %v", len(targets), dirs)
	reboot((*machine).unmount)
	s.hold()
	s.timeline.note("", "%d machines will get %v back", len(targets), dirs)
	reboot((*machine).mount)
}

// giveUpLostDisks does what the controller asks for when a partition waits for a
// directory that is gone for good. The checker still expects every record, since
// only world.mayLoseData loses one. The exception is tempTopic, which may have
// been created on nothing but mount points.
func (c *client) giveUpLostDisks() {
	image := c.image()
	if slices.ContainsFunc(c.plan.brokers, func(id int32) bool { return !image.Broker(id).Active() }) {
		return
	}
	hasItsDisk := func(log metadata.MissingLog) bool { return c.mayLoseData != nil && log.Broker != c.mayLoseData.id }
	for topic := range image.Topics() {
		for index, p := range topic.Partitions() {
			switch {
			case len(p.Missing) == 0:
			case topic.Name == tempTopic:
				c.timeline.note("topic-deletion", "the operator gives up %s and creates it again", tempTopic)
				c.restoreTemp([][16]byte{topic.ID})
			case !slices.ContainsFunc(p.Missing, hasItsDisk):
				c.electUncleanly(topic.Name, index)
			}
		}
	}
}

func (c *client) electUncleanly(topic string, index int32) {
	c.timeline.note("accepted-loss", "the operator asks for an unclean election of %s-%d", topic, index)
	c.request(2, &kmsg.ElectLeadersRequest{
		ElectionType: 1, TimeoutMillis: millis(serverTimeout),
		Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{index}}},
	})
}
