package wire_test

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

func TestADuplexKnowsThatItsPeerHasHungUp(t *testing.T) {
	f := overTCP(t, wire.Options{Handler: echo})
	d := f.client().Duplex()
	d.BeginSend(pipelinedKey, 0, nil)
	if err := d.Finish(); err != nil {
		t.Fatal(err)
	}
	if _, _, _, err := d.Receive(); err != nil || d.HungUp() {
		t.Fatalf("a live peer seems to have gone: %v", err)
	}
	f.server.Close()
	if _, _, _, err := d.Receive(); err == nil || !d.HungUp() {
		t.Errorf("a peer that has gone seems to live: %v", err)
	}
}
