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

// missVolume runs the victim for a while without one of its log directories.
func (s *strike) missVolume() {
	s.withoutVolumes([]*machine{s.victim}, pick(s.rng, s.plan.logDirs))
}

// missAllVolumes does that to every broker and directory, if the metadata lies elsewhere.
func (s *strike) missAllVolumes() {
	victims := s.claimOthers(func(m *machine) bool { return m.config.Broker })
	for _, m := range victims {
		defer s.release(m)
	}
	if s.victim.config.Broker {
		victims = append(victims, s.victim)
	}
	holdsMetadata := func(m *machine) bool {
		return m.config.Controller && !s.plan.metadataApart
	}
	if len(victims) == len(s.plan.brokers) && !slices.ContainsFunc(victims, holdsMetadata) {
		s.withoutVolumes(victims, s.plan.logDirs...)
	}
}

func (s *strike) withoutVolumes(victims []*machine, dirs ...string) {
	reboot := func(change func(*machine, ...string)) {
		for _, m := range victims {
			s.fell(m, s.rng.Uint64())
			change(m, dirs...)
		}
		for _, m := range shuffled(s.rng, victims) {
			s.wait(upTo(s.rng, 4*time.Second))
			s.start(m)
		}
	}
	s.timeline.note("missing-volume", "%d machines will start without %v", len(victims), dirs)
	reboot((*machine).unmount)
	s.last()
	s.timeline.note("", "%d machines will get %v back", len(victims), dirs)
	reboot((*machine).mount)
}

// giveUpLostDisks does what the controller asks for when a partition waits for a
// directory that is gone for good. The checker still expects every record, since
// only the doomed machine loses one. The exception is tempTopic, which may have
// been created on nothing but mount points.
func (c *client) giveUpLostDisks() {
	image := c.image()
	if slices.ContainsFunc(c.plan.brokers, func(id int32) bool { return !image.Broker(id).Active() }) {
		return
	}
	hasItsDisk := func(log metadata.MissingLog) bool { return c.doomed != nil && log.Broker != c.doomed.id }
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
