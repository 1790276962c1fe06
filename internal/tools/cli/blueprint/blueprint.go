// Package blueprint writes the properties files of a new cluster, with settings
// under which the loss of one node or rack loses no acknowledged record. It holds
// no state.
package blueprint

import (
	"errors"
	"fmt"
	"net"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Options describe the cluster.
type Options struct {
	// Hosts are the brokers, each as host or host:port. A controller listens one port higher.
	Hosts []string
	// Racks has none, or each host's.
	Racks []string
	// Controllers is how many of the hosts are controllers too. 0 means three, or one of fewer.
	Controllers int
	// Data is the log directory. Nodes that share a host get folders of their own in it.
	Data string
}

// Node is one node, and its file.
type Node struct {
	ID      int    `json:"id"`
	Address string `json:"address"`
	Rack    string `json:"rack"`
	// Controller is the address of its controller listener, if it has that role.
	Controller string `json:"controller"`
	Properties string `json:"-"`

	host string
	port int
}

const defaultPort = 9092

var hostForm = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9._-]*[a-zA-Z0-9])?$`)

// Draw returns the nodes, and warnings about what the cluster would not survive.
func Draw(o Options) (nodes []*Node, warnings []string, err error) {
	if nodes, err = o.nodes(); err != nil {
		return nil, nil, err
	}
	controllers := o.Controllers
	if controllers == 0 {
		if controllers = 3; len(nodes) < 3 {
			controllers = 1
		}
	}
	if controllers%2 != 1 || controllers > len(nodes) {
		return nil, nil, fmt.Errorf("%d controllers will not do: choose an odd number, and no more than the hosts", controllers)
	}
	crowd := chooseControllers(nodes, controllers)
	if err := checkPorts(nodes); err != nil {
		return nil, nil, err
	}
	switch {
	case controllers == 1:
		warnings = append(warnings, "with one controller, the cluster does not survive the loss of that node; it takes three")
	case len(o.Racks) > 0 && 2*crowd > controllers:
		warnings = append(warnings, "one rack holds most of the controllers, so its loss stops the cluster; it takes three racks to survive any")
	}
	id := metadata.NewClusterID()
	for _, n := range nodes {
		n.Properties = o.render(n, nodes, id)
	}
	return nodes, warnings, nil
}

func (o Options) nodes() (nodes []*Node, err error) {
	switch {
	case len(o.Hosts) == 0:
		return nil, errors.New("name at least one host")
	case len(o.Racks) > 0 && len(o.Racks) != len(o.Hosts):
		return nil, fmt.Errorf("there are %d racks for %d hosts: give each host's rack, in the same order", len(o.Racks), len(o.Hosts))
	case !plain(o.Data) || strings.Contains(o.Data, ","):
		return nil, fmt.Errorf("%q will not do as the data directory: give one path, with no comma", o.Data)
	}
	for i, text := range o.Hosts {
		n := &Node{ID: i + 1}
		if n.host, n.port, err = parseHost(strings.TrimSpace(text)); err != nil {
			return nil, err
		}
		if n.Address = net.JoinHostPort(n.host, strconv.Itoa(n.port)); len(o.Racks) > 0 {
			if n.Rack = strings.TrimSpace(o.Racks[i]); !plain(n.Rack) {
				return nil, fmt.Errorf("%q will not do as the rack of %s: give it a name", n.Rack, n.host)
			}
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// plain reports whether text is fit to be a value.
func plain(text string) bool {
	return text != "" && !strings.ContainsFunc(text, unicode.IsControl) && !strings.Contains(text, "${") && text[0] != '~'
}

func parseHost(text string) (host string, port int, err error) {
	host, port = strings.Trim(text, "[]"), defaultPort
	if name, number, splitErr := net.SplitHostPort(text); splitErr == nil {
		host = name
		port, err = strconv.Atoi(number)
	}
	ip := net.ParseIP(host)
	if err != nil || port < 1 || port > 65534 || ip == nil && !hostForm.MatchString(host) || ip.IsUnspecified() {
		return "", 0, fmt.Errorf("%q is not a host: write the name or address by which clients reach it, such as k1.example.com or 10.0.0.1:9092", text)
	}
	return host, port, nil
}

// chooseControllers spreads the role over the racks, and returns the most that one has.
func chooseControllers(nodes []*Node, count int) (crowd int) {
	inRack := make(map[string]int)
	for range count {
		free := slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return n.Controller != "" })
		n := slices.MinFunc(free, func(a, b *Node) int { return inRack[a.Rack] - inRack[b.Rack] })
		n.Controller = net.JoinHostPort(n.host, strconv.Itoa(n.port+1))
		inRack[n.Rack]++
		crowd = max(crowd, inRack[n.Rack])
	}
	return crowd
}

func checkPorts(nodes []*Node) error {
	owners := make(map[string]int)
	for _, n := range nodes {
		for _, address := range []string{n.Address, n.Controller} {
			if other, taken := owners[address]; taken && address != "" {
				return fmt.Errorf("nodes %d and %d would both listen on %s: on one host, give ports two apart, such as :9092 and :9094", other, n.ID, address)
			}
			owners[address] = n.ID
		}
	}
	return nil
}

func (o Options) render(n *Node, nodes []*Node, clusterID string) string {
	var voters, servers []string
	data := o.Data
	for _, other := range nodes {
		if other.Controller != "" {
			voters, servers = append(voters, fmt.Sprintf("%d@%s", other.ID, other.Controller)), append(servers, other.Controller)
		}
		if other != n && other.host == n.host {
			data = path.Join(o.Data, fmt.Sprintf("node-%d", n.ID))
		}
	}
	roles, listeners, rack := "broker", "PLAINTEXT://"+n.Address, "#broker.rack="
	if n.Controller != "" {
		roles, listeners = "broker,controller", listeners+",CONTROLLER://"+n.Controller
	}
	escape := strings.NewReplacer(`\`, `\\`, "#", `\#`).Replace
	if n.Rack != "" {
		rack = "broker.rack=" + escape(n.Rack)
	}
	return fmt.Sprintf(template, n.ID, roles, rack, escape(data), listeners,
		clusterID, strings.Join(servers, ","), strings.Join(voters, ","), min(3, len(nodes)), min(2, len(nodes)))
}

const template = `# Start this node with: tidemark server FILE
node.id=%d
process.roles=%s
%s
log.dirs=%s

# These listeners have no encryption and no login: keep them on a private network.
listeners=%s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=PLAINTEXT
controller.listener.names=CONTROLLER

# The first voters found the cluster once all of them run. A node that is added
# later needs only the bootstrap servers.
tidemark.cluster.id=%s
controller.quorum.bootstrap.servers=%s
tidemark.quorum.initial.voters=%s

# A write with acks=all is on min.insync.replicas brokers before it is acknowledged.
default.replication.factor=%[9]d
min.insync.replicas=%[10]d
offsets.topic.replication.factor=%[9]d
transaction.state.log.replication.factor=%[9]d
transaction.state.log.min.isr=%[10]d
unclean.leader.election.enable=false
`
