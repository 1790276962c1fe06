package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// alterClient changes quotas, or else a user's passwords.
func alterClient(ctx context.Context, cl *ops.Client, entities []entity, edits map[string]*string) error {
	quotas := maps.Clone(edits)
	maps.DeleteFunc(quotas, func(key string, _ *string) bool { return slices.Contains(ops.Mechanisms(), key) })
	switch user := entities[0]; {
	case len(quotas) == len(edits):
		return alterQuotas(ctx, cl, entities, quotas)
	case len(quotas) > 0:
		return usagef("change quotas and passwords in separate commands")
	case len(entities) > 1 || user.plural != "users" || user.name == nil:
		return usagef("a password belongs to one user: give only --user NAME")
	default:
		return alterPasswords(ctx, cl, *user.name, edits)
	}
}

func alterQuotas(ctx context.Context, cl *ops.Client, entities []entity, edits map[string]*string) error {
	var entry kmsg.AlterClientQuotasRequestEntry
	for _, e := range entities {
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: e.quota, Name: e.name})
	}
	for key, text := range edits {
		value, err := strconv.ParseFloat(deref(text), 64)
		if text != nil && err != nil {
			return usagef("%s is a quota, and needs a number", key)
		}
		entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Value: value, Remove: text == nil})
	}
	resp, err := (&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}).RequestWith(ctx, cl.Any)
	for _, r := range deref(resp).Entries {
		err = ops.ReplyError(r.ErrorCode, r.ErrorMessage)
	}
	return err
}

// defaultIterations is the least that Kafka allows, and what its tool chooses.
const defaultIterations = 4096

// alterPasswords sends one request for each mechanism, since one may name a user only once.
func alterPasswords(ctx context.Context, cl *ops.Client, user string, edits map[string]*string) error {
	for _, key := range slices.Sorted(maps.Keys(edits)) {
		credential := ops.Credential{User: user, Mechanism: key}
		var password string
		var err error
		if edits[key] == nil {
			err = cl.DeleteCredential(ctx, credential)
		} else if credential.Iterations, password, err = parseCredential(key, *edits[key]); err == nil {
			err = cl.SetCredential(ctx, credential, password)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parseCredential reads "iterations=N,password=P", of which the first part may be left out.
func parseCredential(key, text string) (iterations int32, password string, err error) {
	head, password, _ := strings.Cut(text, "password=")
	n := uint64(defaultIterations)
	if head != "" {
		n, err = strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(head, "iterations="), ","), 10, 16)
	}
	if err != nil || password == "" || strings.Contains(password, ",iterations=") {
		return 0, "", usagef("write the credential as %s=[password=SECRET] or %s=[iterations=8192,password=SECRET]", key, key)
	}
	return int32(n), password, nil
}

// describedClient is the quotas or the passwords of a user, a client, an address or a pair.
type describedClient struct {
	Entity      map[string]*string `json:"entity"` // nil is the default
	Quotas      map[string]float64 `json:"quotas,omitempty"`
	Credentials []string           `json:"credentials,omitempty"`
}

func (c *configsTool) describeClients(ctx context.Context, cl *ops.Client, entities []entity) error {
	described, err := describeQuotas(ctx, cl, entities)
	if err != nil {
		return err
	}
	if user := entities[0]; len(entities) == 1 && user.plural == "users" && (user.every || user.name != nil) {
		users, err := cl.Admin.DescribeUserSCRAMs(ctx)
		if err != nil {
			return ops.WithHint(err)
		}
		for _, u := range users.Sorted() {
			d := describedClient{Entity: map[string]*string{user.quota: &u.User}}
			for _, info := range u.CredInfos {
				d.Credentials = append(d.Credentials, info.String())
			}
			if user.every || u.User == *user.name {
				described = append(described, d)
			}
		}
	}
	c.result(described, func() {
		for _, d := range described {
			c.printClient(d)
		}
	})
	return nil
}

func describeQuotas(ctx context.Context, cl *ops.Client, entities []entity) ([]describedClient, error) {
	req := &kmsg.DescribeClientQuotasRequest{Strict: true}
	for _, e := range entities {
		component := kmsg.DescribeClientQuotasRequestComponent{EntityType: e.quota, MatchType: kmsg.QuotasMatchTypeExact, Match: e.name}
		if e.every {
			component.MatchType = kmsg.QuotasMatchTypeAny
		} else if e.name == nil {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		}
		req.Components = append(req.Components, component)
	}
	resp, err := req.RequestWith(ctx, cl.Any)
	if err != nil {
		return nil, err
	}
	described := []describedClient{}
	for _, entry := range resp.Entries {
		d := describedClient{Entity: make(map[string]*string), Quotas: make(map[string]float64)}
		for _, part := range entry.Entity {
			d.Entity[part.Type] = part.Name
		}
		for _, quota := range entry.Values {
			d.Quotas[quota.Key] = quota.Value
		}
		described = append(described, d)
	}
	return described, ops.ReplyError(resp.ErrorCode, resp.ErrorMessage)
}

func (c *configsTool) printClient(d describedClient) {
	var who, quotas []string
	for _, kind := range []string{"user", "client-id", "ip"} {
		title := strings.Replace(kind, "user", "user-principal", 1)
		if name, has := d.Entity[kind]; name != nil {
			who = append(who, fmt.Sprintf("%s '%s'", title, *name))
		} else if has {
			who = append(who, "the default "+title)
		}
	}
	if len(d.Credentials) > 0 {
		c.out.Printf("SCRAM credential configs for %s are %s\n", who[0], strings.Join(d.Credentials, ", "))
		return
	}
	for _, key := range slices.Sorted(maps.Keys(d.Quotas)) {
		value := strconv.FormatFloat(d.Quotas[key], 'f', -1, 64)
		if !strings.Contains(value, ".") {
			value += ".0" // as Java prints it
		}
		quotas = append(quotas, key+"="+value)
	}
	c.out.Printf("Quota configs for %s are %s\n", strings.Join(who, ", "), strings.Join(quotas, ", "))
}
