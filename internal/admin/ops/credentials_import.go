package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// ImportCredential stores a credential whose password nobody knows. Only Tidemark can.
func (c *Client) ImportCredential(ctx context.Context, of metadata.Credential) error {
	upsertion := kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: of.User, Mechanism: of.Mechanism, Iterations: of.Iterations, Salt: of.Salt}
	upsertion.UnknownTags.Set(metadata.ImportedKeysTag, slices.Concat(of.StoredKey, of.ServerKey))
	req := kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{upsertion}}
	resp, err := req.RequestWith(ctx, c.Any)
	for _, result := range deref(resp).Results {
		err = errors.Join(err, ReplyError(result.ErrorCode, result.ErrorMessage))
	}
	if err != nil {
		return fmt.Errorf("user %s: %w", of.User, err)
	}
	return nil
}
