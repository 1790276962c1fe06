package quorum

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func TestAControllerIsFoundWhereOnlyAnotherKnowsItToBe(t *testing.T) {
	running := map[string]status.Quorum{
		"one": {Node: 1, Leader: -1, Controllers: []status.Member{{ID: 1, Address: "one"}, {ID: 2, Address: "new"}}},
		"new": {Node: 2, Leader: -1, Empty: true},
	}
	views := gatherViews([]string{"one", "old"}, func(address string) (status.Quorum, bool) {
		view, ok := running[address]
		return view, ok
	})
	if moved := merge(views).Controllers[1]; len(views) != 2 || moved.Missing || !moved.Empty {
		t.Errorf("%d answered, and the moved one is %+v", len(views), moved)
	}
}
