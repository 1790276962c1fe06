package console

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

type doctorPage struct {
	Findings  []doctor.Finding `json:"findings"`
	Unchecked []string         `json:"unchecked,omitempty"`
}

func (r *request) doctor() (any, error) {
	if err := r.RequireCluster(); err != nil {
		return nil, err
	}
	withheld := status.Withheld(r.Identity.Principal, r.seesAllTopics(), r.AllowsOnCluster(kmsg.ACLOperationDescribeConfigs))
	return doctorPage{doctor.Examine(r.view), append(doctor.Unchecked(r.view), withheld...)}, nil
}
