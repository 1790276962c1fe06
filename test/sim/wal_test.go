package sim

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/storage/wal"
)

// withoutWAL returns a halt that leaves an idle broker's records in its segments alone. Otherwise a
// bit that flips there before the next start would be put right by the write-ahead log.
func withoutWAL(halt func(*machine)) func(*machine) {
	return func(m *machine) {
		var errs []error
		for name := range m.segments("/a") {
			f, err := m.disk.OpenFile(name, os.O_WRONLY)
			if err == nil {
				err = errors.Join(f.Sync(), f.Close())
			}
			errs = append(errs, err)
		}
		halt(m)
		if err := errors.Join(append(errs, wal.Remove(m.disk, "/a"))...); err != nil {
			panic(err)
		}
	}
}

// losePowerEverywhere cuts the brokers' power at one instant, and starts them again.
func (s scenario) losePowerEverywhere() {
	s.eachBroker((*machine).losePower)
	s.eachBroker((*machine).start)
	time.Sleep(time.Minute)
}

// losePowerAfterSmallWrites does so while acknowledged records are only in the write-ahead logs.
func losePowerAfterSmallWrites(s scenario) {
	s.newTopic("t", 1, 2, 3).write(20)
	s.losePowerEverywhere()
}

func TestSmallWritesOutliveAPowerLoss(t *testing.T) {
	runScenario(t, defaultPlan(), losePowerAfterSmallWrites)
}

// losePowerAfterReclaiming does so just after the files that held them were freed, by their age.
func losePowerAfterReclaiming(s scenario) {
	topic, other := s.newTopic("t", 1, 2, 3), s.newTopic("other", 1, 2, 3)
	topic.write(3)
	time.Sleep(29 * time.Second)
	topic.write(5)
	time.Sleep(2 * time.Second)
	other.write(3)
	time.Sleep(100 * time.Millisecond)
	s.losePowerEverywhere()
}

func TestSmallWritesOutliveTheReuseOfTheWAL(t *testing.T) {
	runScenario(t, defaultPlan(), losePowerAfterReclaiming)
}
