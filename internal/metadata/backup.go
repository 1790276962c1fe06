package metadata

import "github.com/tidemark-log/tidemark/internal/config"

// TermIDs returns the ids of the remembered controller terms, oldest first. There are none at level 1.
func (m *Image) TermIDs() (ids [][16]byte) {
	for _, term := range m.history.terms {
		ids = append(ids, term.ID)
	}
	return ids
}

// HasFirstTerm reports whether no term has been forgotten yet.
func (m *Image) HasFirstTerm() bool {
	return len(m.history.terms) > 0 && m.history.terms[0].Number == 0
}

// leftOut returns the topics whose new records do not go to the node's bucket, if it has one.
func (m *Image) leftOut(cfg *config.Node) (names []string) {
	if cfg.Remote.URL == "" {
		return nil
	}
	for t := range m.Topics() {
		if remote := cfg.Topic(t.Config).Remote; !t.Internal() && (!cfg.Remote.Enabled() || !remote.Uploaded() || remote.CopyDisabled) {
			names = append(names, t.Name)
		}
	}
	return names
}
