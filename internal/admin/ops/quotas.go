package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Quota is the limits of a user, a client, an address, or a user's client.
type Quota struct {
	// Entity has a name for each of "user", "client-id" and "ip" that applies. Nil is the default.
	Entity map[string]*string `json:"entity"`
	Limits map[string]float64 `json:"quotas"`
}

// Who names the entity. Different entities have different names.
func (q Quota) Who() string {
	var parts []string
	for _, kind := range slices.Backward(slices.Sorted(maps.Keys(q.Entity))) {
		if name := q.Entity[kind]; name == nil {
			parts = append(parts, "the default "+kind)
		} else {
			parts = append(parts, fmt.Sprintf("%s %q", kind, *name))
		}
	}
	return strings.Join(parts, " with ")
}

// Quotas returns all quotas, in order.
func (c *Client) Quotas(ctx context.Context) ([]Quota, error) {
	resp, err := kmsg.NewPtrDescribeClientQuotasRequest().RequestWith(ctx, c.Any)
	if err = cmp.Or(err, ReplyError(deref(resp).ErrorCode, deref(resp).ErrorMessage)); err != nil {
		return nil, err
	}
	quotas := []Quota{}
	for _, entry := range resp.Entries {
		q := Quota{map[string]*string{}, map[string]float64{}}
		for _, part := range entry.Entity {
			q.Entity[part.Type] = part.Name
		}
		for _, v := range entry.Values {
			q.Limits[v.Key] = v.Value
		}
		quotas = append(quotas, q)
	}
	slices.SortFunc(quotas, func(a, b Quota) int { return strings.Compare(a.Who(), b.Who()) })
	return quotas, nil
}

// AlterQuota sets an entity's limits, and removes those named. It leaves its others alone.
func (c *Client) AlterQuota(ctx context.Context, q Quota, remove ...string) error {
	var entry kmsg.AlterClientQuotasRequestEntry
	for kind, name := range q.Entity {
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	for key, value := range q.Limits {
		entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Value: value})
	}
	for _, key := range remove {
		entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Remove: true})
	}
	resp, err := (&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}).RequestWith(ctx, c.Any)
	for _, r := range deref(resp).Entries {
		err = ReplyError(r.ErrorCode, r.ErrorMessage)
	}
	return err
}
