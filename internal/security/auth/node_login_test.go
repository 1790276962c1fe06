package auth

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
)

func TestAnonymousNodesAreServedUntilTheLevelIsRaised(t *testing.T) {
	cfg, _, err := config.FromMap(props{
		"node.id": "1", "log.dirs": "/data", "process.roles": "broker,controller", "controller.quorum.voters": "1@k1:9093,2@k2:9093",
		"listeners": "SASL_PLAINTEXT://k1:9092,CONTROLLER://k1:9093", "controller.listener.names": "CONTROLLER",
		"listener.security.protocol.map": "SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT", "sasl.enabled.mechanisms": Plain,
		"sasl.mechanism.inter.broker.protocol": Plain, "sasl.jaas.config": authtest.JAAS(Plain, "node"),
	})
	check(t, err)
	image := metadata.Empty()
	g, err := New(cfg, func() *metadata.Image { return image }, quiet())
	check(t, err)
	s, err := g.NewSession("CONTROLLER", "192.0.2.1", nil)
	check(t, err)
	served := func(key int16) bool { return s.Admit(key) == nil && s.RequireNode() == nil }

	if served(apikey.RaftMessages) || served(apikey.FollowMetadata) {
		t.Error("a node with no metadata would take it from a stranger")
	}
	image = imageOf(&metadata.FeatureRecord{Name: metadata.LevelFeature, Level: metadata.Level1})()
	if !served(apikey.RaftMessages) || !served(apikey.FollowMetadata) {
		t.Error("a node of the first release is shut out at level 1")
	}
	image = imageOf(&metadata.FeatureRecord{Name: metadata.LevelFeature, Level: metadata.Level2})()
	if served(apikey.RaftMessages) || served(apikey.FollowMetadata) || s.Admit(kmsg.ApiVersions.Int16()) != nil {
		t.Error("at level 2 an open connection must be served ApiVersions, and no more")
	}
}
