package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// describeCredentials names users' mechanisms, and never their salts or keys (KIP-554).
func (c *call) describeCredentials(req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	if resp.ErrorCode, resp.ErrorMessage = errcode.Fields(c.authorize(kmsg.ACLOperationDescribe, clusterResource())); resp.ErrorCode != 0 {
		return resp
	}
	var users nameCounts
	for _, user := range req.Users {
		users.add(user.Name)
	}
	if len(req.Users) == 0 {
		for credential := range c.image.Credentials() {
			users.add(credential.User)
		}
	}
	for _, user := range users.names {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user}
		var err error
		if len(req.Users) > 0 && users.counts[user] > 1 {
			err = errcode.New(kerr.DuplicateResource, "Cannot describe SCRAM credentials for the same user twice in a single request.")
		} else if result.CredentialInfos = c.credentialsOf(user); result.CredentialInfos == nil {
			err = errcode.New(kerr.ResourceNotFound, "Attempt to describe a user credential that does not exist.")
		}
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func (c *call) credentialsOf(user string) (infos []kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo) {
	for _, mechanism := range []int8{metadata.ScramSHA256, metadata.ScramSHA512} {
		if found := c.image.Credential(user, mechanism); found != nil {
			infos = append(infos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: mechanism, Iterations: found.Iterations})
		}
	}
	return infos
}

func (c *call) alterCredentials(req *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	resp, err := alterCluster[*kmsg.AlterUserSCRAMCredentialsResponse](c, req, 0)
	if err == nil {
		return resp
	}
	var users nameCounts
	for _, deletion := range req.Deletions {
		users.add(deletion.Name)
	}
	for _, upsertion := range req.Upsertions {
		users.add(upsertion.Name)
	}
	resp = kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for _, user := range users.names {
		result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: user}
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		resp.Results = append(resp.Results, result)
	}
	return resp
}

// nameCounts counts names, and lists each once, in the order first seen.
type nameCounts struct {
	names  []string
	counts map[string]int
}

func (t *nameCounts) add(name string) {
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	if t.counts[name]++; t.counts[name] == 1 {
		t.names = append(t.names, name)
	}
}
