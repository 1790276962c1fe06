package scenarios

import (
	"os"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestPartitionsWaitForVolumesThatAreNotMounted(t *testing.T) {
	s := dwindle(t, stop)
	for id := range int32(3) {
		testkit.Check(s.t, os.Rename(s.Dir(id+1), s.Dir(id+1)+".volume"))
	}
	s.Restart(1, 2, 3)
	s.expectOffline(4, "unmounted")
	// The next controller must find in its store what the partition waits for.
	s.Kill(1, 2, 3, 4)
	s.Restart(1, 2, 3, 4)
	s.expectOffline(4, "restarted")

	s.Stop(2)
	testkit.Check(s.t, os.RemoveAll(s.Dir(2)))
	testkit.Check(s.t, os.Rename(s.Dir(2)+".volume", s.Dir(2)))
	s.Restart(2)
	s.awaitISR(4, "orders", 1, 2, 3)
	s.expect("orders", "early", "late")
}
