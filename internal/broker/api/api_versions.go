package api

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// apiVersionsRoute answers any version: a client newer than the broker is told,
// in the oldest layout, which versions to retry with (KIP-511).
func apiVersionsRoute() route {
	r := serve(0, 5, (*call).apiVersions).alsoOnController().alsoBeforeJoin()
	known := r.serve
	r.serve = func(c *call) {
		c.session.notKafkajs = c.session.notKafkajs || c.req.Version != kafkajsAPIVersions
		if v := c.req.Version; v >= r.min && v <= r.max {
			known(c)
			return
		}
		resp := kmsg.NewPtrApiVersionsResponse()
		resp.ErrorCode = kerr.UnsupportedVersion.Code
		resp.ApiKeys = []kmsg.ApiVersionsResponseApiKey{r.advertised()}
		c.req.Reply(resp)
	}
	return r
}

func (c *call) apiVersions(req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	if refusal := c.checkClient(req); refusal != nil {
		resp.ErrorCode = refusal.Code
		return resp
	}
	if req.Version >= 3 {
		c.session.counted.SetSoftware(req.ClientSoftwareName, req.ClientSoftwareVersion)
	}
	for key := range int16(kmsg.MaxKey + 1) {
		if r := c.routes[key]; r != nil && (r.onController || !c.session.toController) {
			resp.ApiKeys = append(resp.ApiKeys, r.advertised())
		}
	}
	for _, f := range metadata.SupportedFeatures() {
		// Clients that send an older version fail on a minimum of zero.
		if f.Min > 0 || req.Version >= 4 {
			resp.SupportedFeatures = append(resp.SupportedFeatures,
				kmsg.ApiVersionsResponseSupportedFeature{Name: f.Name, MinVersion: f.Min, MaxVersion: f.Max})
		}
	}
	for name, level := range c.image.Features() {
		resp.FinalizedFeaturesEpoch = c.image.FeaturesEpoch
		resp.FinalizedFeatures = append(resp.FinalizedFeatures,
			kmsg.ApiVersionsResponseFinalizedFeature{Name: name, MinVersionLevel: level, MaxVersionLevel: level})
	}
	return resp
}

// checkClient checks how a client names itself and, from version 5, that it has
// reached the cluster and node that it meant to.
func (c *call) checkClient(req *kmsg.ApiVersionsRequest) *kerr.Error {
	if req.Version >= 3 && (!softwareName(req.ClientSoftwareName) || !softwareName(req.ClientSoftwareVersion)) {
		return kerr.InvalidRequest
	}
	if req.Version < 5 {
		return nil
	}
	if (req.ClusterID == nil) != (req.NodeID == -1) {
		return kerr.InvalidRequest
	}
	if req.ClusterID == nil {
		return nil
	}
	if req.NodeID != c.config.ID || (c.image.ClusterID != "" && *req.ClusterID != c.image.ClusterID) {
		return kerr.RebootstrapRequired
	}
	return nil
}

// softwareName reports whether s is letters and digits, with dots and dashes
// inside.
func softwareName(s string) bool {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '-'
	}
	return s != "" && strings.Trim(s, ".-") == s && !strings.ContainsFunc(s, illegal)
}

// advertised is the route's entry in an ApiVersions reply.
func (r *route) advertised() kmsg.ApiVersionsResponseApiKey {
	entry := kmsg.ApiVersionsResponseApiKey{ApiKey: r.key, MinVersion: r.min, MaxVersion: r.max}
	if r.key == kmsg.Produce.Int16() {
		// Kafka does the same: many librdkafka releases stop compressing unless
		// they see version 0, although they never send it.
		entry.MinVersion = 0
	}
	return entry
}

// Table returns the served APIs and their versions as a Markdown table.
func Table() string {
	var table strings.Builder
	table.WriteString("| Key | API | Versions |\n|---|---|---|\n")
	for _, r := range kafkaRoutes() {
		versions := fmt.Sprintf("%d–%d", r.min, r.max)
		if r.min == r.max {
			versions = fmt.Sprint(r.min)
		}
		fmt.Fprintf(&table, "| %d | %s | %s |\n", r.key, r.name, versions)
	}
	return table.String()
}
