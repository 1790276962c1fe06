package api

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) describeQuotas(req *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeClientQuotasResponse()
	err := c.authorize(kmsg.ACLOperationDescribeConfigs, clusterResource())
	if err == nil {
		err = checkQuotaFilter(req.Components)
	}
	if resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err); err != nil {
		return resp
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	for entity, limits := range c.image.Quotas() {
		entry := kmsg.DescribeClientQuotasResponseEntry{Entity: quotaParts(entity)}
		if !quotaMatches(req, entry.Entity) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(limits)) {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: limits[key]})
		}
		resp.Entries = append(resp.Entries, entry)
	}
	return resp
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := map[string]bool{}
	for _, part := range components {
		switch kind := part.EntityType; {
		case kind != "user" && kind != "client-id" && kind != "ip":
			return errcode.New(kerr.UnsupportedVersion, "Unsupported entity type %.40q; use user, client-id or ip.", kind)
		case seen[kind]:
			return errcode.New(kerr.InvalidRequest, "Entity type %s cannot appear more than once in the filter.", kind)
		case part.MatchType < kmsg.QuotasMatchTypeExact || part.MatchType > kmsg.QuotasMatchTypeAny,
			(part.MatchType == kmsg.QuotasMatchTypeExact) != (part.Match != nil):
			return errcode.New(kerr.InvalidRequest, "A filter has a name to match if, and only if, its match type is exact.")
		}
		seen[part.EntityType] = true
	}
	if seen["ip"] && len(seen) > 1 {
		return errcode.New(kerr.InvalidRequest, "An IP filter cannot be combined with a user or client id filter.")
	}
	return nil
}

// quotaParts lists an entity's parts as the protocol does: a default has no name.
func quotaParts(e metadata.QuotaEntity) (parts []kmsg.DescribeClientQuotasResponseEntryEntity) {
	add := func(kind string, name metadata.QuotaName) {
		if name.Set {
			parts = append(parts, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind, Name: nullable(name.Name)})
		}
	}
	add("user", e.User)
	add("client-id", e.ClientID)
	add("ip", e.IP)
	return parts
}

func quotaMatches(req *kmsg.DescribeClientQuotasRequest, parts []kmsg.DescribeClientQuotasResponseEntryEntity) bool {
	for _, wanted := range req.Components {
		if !slices.ContainsFunc(parts, func(part kmsg.DescribeClientQuotasResponseEntryEntity) bool {
			return part.Type == wanted.EntityType && (wanted.MatchType == kmsg.QuotasMatchTypeAny ||
				part.Name == nil && wanted.Match == nil || part.Name != nil && wanted.Match != nil && *part.Name == *wanted.Match)
		}) {
			return false
		}
	}
	return !req.Strict || len(parts) == len(req.Components)
}

func (c *call) alterQuotas(req *kmsg.AlterClientQuotasRequest) kmsg.Response {
	resp, err := forwardIf[*kmsg.AlterClientQuotasResponse](c, c.authorize(kmsg.ACLOperationAlterConfigs, clusterResource()), req)
	if err == nil {
		return resp
	}
	resp = kmsg.NewPtrAlterClientQuotasResponse()
	for _, entry := range req.Entries {
		var result kmsg.AlterClientQuotasResponseEntry
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		for _, part := range entry.Entity {
			result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity(part))
		}
		resp.Entries = append(resp.Entries, result)
	}
	return resp
}
