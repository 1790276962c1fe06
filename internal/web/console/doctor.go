package console

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/doctor"
)

type doctorPage struct {
	Findings  []doctor.Finding `json:"findings"`
	Unchecked []string         `json:"unchecked,omitempty"`
}

func (r *request) doctor() (any, error) {
	if err := r.RequireCluster(); err != nil {
		return nil, err
	}
	page := doctorPage{doctor.Examine(r.view), doctor.Unchecked(r.view)}
	if !r.seesAllTopics() {
		page.Unchecked = append(page.Unchecked, fmt.Sprintf("any topic that %s lacks the right to Describe", r.Identity.Principal))
	}
	if !r.AllowsOnCluster(kmsg.ACLOperationDescribeConfigs) {
		page.Unchecked = append(page.Unchecked, fmt.Sprintf("the brokers' settings: %s lacks the right to DescribeConfigs on the cluster", r.Identity.Principal))
	}
	return page, nil
}
