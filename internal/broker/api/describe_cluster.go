package api

import (
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// The kinds of endpoint that DescribeCluster can ask for.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (c *call) describeCluster(req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeClusterResponse()
	if err := c.checkEndpointType(req); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
		return resp
	}
	resp.EndpointType, resp.ClusterID = req.EndpointType, c.image.ClusterID
	resp.ClusterAuthorizedOperations = c.operations(req.IncludeClusterAuthorizedOperations, clusterResource())
	if c.session.toController {
		c.listControllers(resp)
		return resp
	}
	resp.ControllerID = c.adminBroker()
	for b := range c.image.Brokers() {
		if at, ok := b.Endpoint(c.req.Conn.Listener); ok && (!b.Fenced || req.IncludeFencedBrokers) {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: b.ID, Host: at.Host, Port: at.Port, Rack: nullable(b.Rack), IsFenced: b.Fenced,
			})
		}
	}
	return resp
}

func (c *call) checkEndpointType(req *kmsg.DescribeClusterRequest) error {
	toController := req.EndpointType == controllerEndpoints
	switch {
	case req.EndpointType != brokerEndpoints && !toController:
		return errcode.New(kerr.UnsupportedEndpointType, "There is no endpoint type %d.", req.EndpointType)
	case toController != c.session.toController && req.Version == 0:
		return errcode.New(kerr.InvalidRequest, "This is a controller listener; ask a broker's.")
	case toController != c.session.toController:
		return errcode.New(kerr.MismatchedEndpointType,
			"Give a broker's listener as the bootstrap server, and a controller's as the bootstrap controller.")
	case toController:
		return c.authorize(kmsg.ACLOperationAlter, clusterResource())
	}
	return nil
}

func (c *call) listControllers(resp *kmsg.DescribeClusterResponse) {
	status := c.Quorum(c.context())
	resp.ControllerID = status.Leader
	for _, m := range status.Controllers {
		host, port, err := net.SplitHostPort(m.Address)
		if number, _ := strconv.ParseUint(port, 10, 16); err == nil {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: m.ID, Host: host, Port: int32(number)})
		}
	}
}
