package ops

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// CreateTopic creates a topic or, with validateOnly, says whether that would work.
func (c *Client) CreateTopic(ctx context.Context, topic kmsg.CreateTopicsRequestTopic, validateOnly bool) error {
	req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: c.TimeoutMillis(), ValidateOnly: validateOnly}
	resp, err := req.RequestWith(ctx, c.Any)
	for _, r := range deref(resp).Topics {
		err = ReplyError(r.ErrorCode, r.ErrorMessage)
	}
	return err
}
