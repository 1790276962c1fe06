package controller

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (e Admin) decide(d *decision) (any, error) {
	d.admin = e
	if err := d.checkTopicIDs(); err != nil {
		return nil, err
	}
	var resp kmsg.Response
	switch req := e.Request.(type) {
	case *kmsg.AlterPartitionRequest:
		resp = d.alterPartition(req)
	case *kmsg.AllocateProducerIDsRequest:
		resp = d.allocateProducerIDs(req)
	case *kmsg.CreateTopicsRequest:
		resp = d.createTopics(req)
	case *kmsg.CreatePartitionsRequest:
		resp = d.createPartitions(req)
	case *kmsg.DeleteTopicsRequest:
		resp = d.deleteTopics(req)
	case *kmsg.AlterConfigsRequest:
		resp = d.alterConfigs(req)
	case *kmsg.IncrementalAlterConfigsRequest:
		resp = d.incrementalAlterConfigs(req)
	case *kmsg.ElectLeadersRequest:
		resp = d.electLeaders(req)
	case *kmsg.AlterPartitionAssignmentsRequest:
		resp = d.alterAssignments(req)
	case *kmsg.UnregisterBrokerRequest:
		resp = d.unregister(req)
	case *kmsg.UpdateFeaturesRequest:
		resp = d.updateFeatures(req)
	case *kmsg.CreateACLsRequest:
		resp = d.createACLs(req)
	case *kmsg.DeleteACLsRequest:
		resp = d.deleteACLs(req)
	case *kmsg.AlterClientQuotasRequest:
		resp = d.alterQuotas(req)
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		resp = d.alterCredentials(req)
	case *kmsg.CreateDelegationTokenRequest:
		resp = d.createToken(req)
	case *kmsg.RenewDelegationTokenRequest:
		resp = d.renewToken(req)
	case *kmsg.ExpireDelegationTokenRequest:
		resp = d.expireToken(req)
	default:
		return nil, errcode.New(kerr.InvalidRequest, "The controller does not decide on %s requests.", kmsg.NameForKey(req.Key()))
	}
	resp.SetVersion(e.Request.GetVersion())
	return resp, nil
}

// unlessResent returns a refusal that an earlier copy of the request could have
// caused, or nil if there may have been such a copy.
func (d *decision) unlessResent(refusal error) error {
	if d.admin.Resent {
		return nil
	}
	return refusal
}

// occurrences counts how often each key occurs among the items.
func occurrences[T any, K comparable](items []T, key func(T) K) map[K]int {
	counts := make(map[K]int, len(items))
	for _, item := range items {
		counts[key(item)]++
	}
	return counts
}

// distinctTopics yields each topic of a request once, with an error if it is named again.
func distinctTopics[T any](d *decision, topics []T, name func(T) string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		counts := occurrences(topics, name)
		for _, t := range inSteps(d, topics) {
			var err error
			if counts[name(t)] > 1 {
				err = errcode.New(kerr.InvalidRequest, "Duplicate topic name.")
			}
			if counts[name(t)] > 0 && !yield(t, err) {
				return
			}
			delete(counts, name(t))
		}
	}
}
