package metadata

import "iter"

// LevelFeature is the cluster level: it says which records and which messages
// between nodes may be used. It can rise only as far as every broker knows, so
// releases can be mixed during a rolling upgrade.
const LevelFeature = "tidemark.version"

// The cluster levels. docs/internals/storage.md says what each adds.
const (
	Level1 int16 = 1
	Level2 int16 = 2
	// MaxLevel is the highest that this release knows.
	MaxLevel = Level2
)

// The features that turn share and streams groups on.
const (
	ShareFeature   = "share.version"
	StreamsFeature = "streams.version"

	shareWithDeadLetters = 2
)

// Feature is a feature that this release supports.
type Feature struct {
	Name string
	// Min and Max bound the supported levels. A new cluster starts at Max.
	Min, Max int16
	// Since is the cluster level that it needs. Reaching that level turns it on.
	Since int16
}

// SupportedFeatures lists, by name, the cluster level and the features of Kafka
// that its clients and tools ask about.
func SupportedFeatures() []Feature {
	return []Feature{
		{"eligible.leader.replicas.version", 1, 1, Level1},
		{"group.version", 0, 1, Level1},
		{"kraft.version", 1, 1, Level1},
		{"metadata.version", 30, 30, Level1},
		{ShareFeature, 0, shareWithDeadLetters, Level2},
		{StreamsFeature, 0, 1, Level2},
		{LevelFeature, Level1, MaxLevel, Level1},
		{"transaction.version", 0, 2, Level1},
	}
}

// Feature returns a feature's finalized level, which is 0 if it is off.
func (m *Image) Feature(name string) int16 {
	level, _ := m.features.Get(name)
	return level
}

// Level returns the cluster level, which is 0 until the cluster is founded.
func (m *Image) Level() int16 { return m.Feature(LevelFeature) }

// Features yields the finalized features that are on, by name.
func (m *Image) Features() iter.Seq2[string, int16] { return m.features.Scan }
