package controller

import (
	"maps"
	"math"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// alterQuotas sets and removes client quotas (KIP-546).
func (d *decision) alterQuotas(req *kmsg.AlterClientQuotasRequest) kmsg.Response {
	resp := kmsg.NewPtrAlterClientQuotasResponse()
	seen := map[metadata.QuotaEntity]bool{}
	for _, entry := range inSteps(d, req.Entries) {
		entity, err := quotaEntity(entry.Entity)
		if err == nil && seen[entity] {
			err = errcode.New(kerr.InvalidRequest, "Ignoring duplicate entity")
		} else if err == nil {
			seen[entity] = true
			err = d.alterQuota(entity, entry.Ops, req.ValidateOnly)
		}
		var result kmsg.AlterClientQuotasResponseEntry
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		for _, part := range entry.Entity {
			result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		resp.Entries = append(resp.Entries, result)
	}
	return resp
}

func quotaEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (e metadata.QuotaEntity, err error) {
	names := map[string]*metadata.QuotaName{"user": &e.User, "client-id": &e.ClientID, "ip": &e.IP}
	for _, part := range parts {
		switch name := names[part.Type]; {
		case name == nil:
			return e, errcode.New(kerr.InvalidRequest, "Unhandled client quota entity type: %s", part.Type)
		case name.Set:
			return e, errcode.New(kerr.InvalidRequest, "Invalid client quota entity: %s is given twice", part.Type)
		case part.Name == nil:
			*name = metadata.QuotaName{Set: true, Default: true}
		case *part.Name == "" || len(*part.Name) > maxNameBytes:
			return e, errcode.New(kerr.InvalidRequest, "The name of a %s must have 1 to %d bytes", part.Type, maxNameBytes)
		default:
			*name = metadata.QuotaName{Set: true, Name: *part.Name}
		}
	}
	switch _, notAddress := netip.ParseAddr(e.IP.Name); {
	case len(parts) == 0:
		return e, errcode.New(kerr.InvalidRequest, "Invalid empty client quota entity")
	case e.IP.Set && len(parts) > 1:
		return e, errcode.New(kerr.InvalidRequest, "Invalid quota entity combination, IP entity should not be combined with User or ClientId")
	case e.IP.Name != "" && notAddress != nil:
		return e, errcode.New(kerr.InvalidRequest, "%s is not a valid IP address.", e.IP.Name)
	}
	return e, nil
}

func (d *decision) alterQuota(entity metadata.QuotaEntity, ops []kmsg.AlterClientQuotasRequestEntryOp, validateOnly bool) error {
	keys := []string{"producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate"}
	if entity.IP.Set {
		keys = []string{"connection_creation_rate"}
	}
	old, limits := d.image().Quota(entity), map[string]float64{}
	maps.Copy(limits, old)
	counts := occurrences(ops, func(op kmsg.AlterClientQuotasRequestEntryOp) string { return op.Key })
	for _, op := range ops {
		fractional := op.Key == "request_percentage" || op.Key == "controller_mutation_rate"
		switch {
		case counts[op.Key] > 1:
			return errcode.New(kerr.InvalidRequest, "Duplicate quota key %s not updating quota for this entity", op.Key)
		case !slices.Contains(keys, op.Key):
			return errcode.New(kerr.InvalidRequest, "Invalid configuration key %s", op.Key)
		case op.Remove:
			delete(limits, op.Key)
		case math.IsNaN(op.Value) || op.Value <= 0 || op.Value > math.MaxInt64:
			return errcode.New(kerr.InvalidRequest, "Quota %s must be greater than 0, and finite", op.Key)
		case !fractional && op.Value != math.Trunc(op.Value):
			return errcode.New(kerr.InvalidRequest, "%s cannot be a fractional value.", op.Key)
		default:
			limits[op.Key] = op.Value
		}
	}
	if !validateOnly && !maps.Equal(old, limits) {
		d.write(&metadata.QuotaRecord{Entity: entity, Limits: limits})
	}
	return nil
}
