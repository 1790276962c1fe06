package quorum_test

import (
	"testing"
	"time"
)

const fourVoters = "1@n1:9093,2@n2:9093,3@n3:9093,4@n4:9093"

func TestAVoterThatIsAddedToEveryFileJoins(t *testing.T) {
	for name, order := range map[string][]int32{"it starts first": {4, 1, 2, 3}, "it starts last": {1, 2, 3, 4}} {
		t.Run(name, func(t *testing.T) {
			running(t, 3, func(c *cluster) {
				c.settings["controller.quorum.voters"] = fourVoters
				c.define(4, "broker,controller")
				for _, id := range order {
					c.kill(id)
					c.startReady(id)
				}
				c.eventually(10*time.Second, "it votes", func() bool { return len(c.voters()) == 4 })
				c.kill(1)
				c.create(4, "t", 1, 1)
			})
		})
	}
}

func TestAVoterThatOnlyItsOwnFileNamesStaysOut(t *testing.T) {
	running(t, 3, func(c *cluster) {
		c.define(4, "controller").settings["controller.quorum.voters"] = fourVoters
		c.start(4)
		time.Sleep(time.Minute)
		if voters := c.voters(); len(voters) != 3 {
			t.Fatalf("the voters are %v", voters)
		}
	})
}
