package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Credential is what a cluster tells of a user's password for one SCRAM mechanism.
type Credential struct {
	User       string `json:"user"`
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

// Mechanisms returns the names of the SCRAM mechanisms.
func Mechanisms() []string { return []string{kadm.ScramSha256.String(), kadm.ScramSha512.String()} }

// mechanism returns 0, which brokers refuse, for a name that is not among Mechanisms.
func (c Credential) mechanism() kadm.ScramMechanism {
	return kadm.ScramMechanism(slices.Index(Mechanisms(), c.Mechanism) + 1)
}

// Credentials lists those of all users, in order.
func (c *Client) Credentials(ctx context.Context) ([]Credential, error) {
	resp, err := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest().RequestWith(ctx, c.Any)
	if err = cmp.Or(err, ReplyError(deref(resp).ErrorCode, deref(resp).ErrorMessage)); err != nil {
		return nil, err
	}
	found := []Credential{}
	for _, result := range resp.Results {
		for _, info := range result.CredentialInfos {
			found = append(found, Credential{result.User, kadm.ScramMechanism(info.Mechanism).String(), info.Iterations})
		}
	}
	slices.SortFunc(found, func(a, b Credential) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Mechanism, b.Mechanism))
	})
	return found, nil
}

// SetCredential creates or replaces one. Only a hash of the password is sent.
func (c *Client) SetCredential(ctx context.Context, of Credential, password string) error {
	return c.alterCredential(ctx, of, nil, []kadm.UpsertSCRAM{{User: of.User, Mechanism: of.mechanism(), Iterations: of.Iterations, Password: password}})
}

// DeleteCredential deletes one.
func (c *Client) DeleteCredential(ctx context.Context, of Credential) error {
	return c.alterCredential(ctx, of, []kadm.DeleteSCRAM{{User: of.User, Mechanism: of.mechanism()}}, nil)
}

func (c *Client) alterCredential(ctx context.Context, of Credential, deletions []kadm.DeleteSCRAM, upserts []kadm.UpsertSCRAM) error {
	altered, err := c.Admin.AlterUserSCRAMs(ctx, deletions, upserts)
	if code, refused := errors.AsType[*kerr.Error](altered[of.User].Err); refused {
		err = ReplyError(code.Code, new(altered[of.User].ErrMessage))
	}
	if err != nil {
		return fmt.Errorf("%s of user %s: %w", of.Mechanism, of.User, err)
	}
	return nil
}
