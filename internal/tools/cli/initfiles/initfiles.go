// Package initfiles writes the properties files of a new cluster, with its
// certificates and passwords, and with controllers placed to outlast the loss of
// one node or rack. It holds no state.
package initfiles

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

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Options describe the cluster.
type Options struct {
	// Hosts are the brokers, each as host or host:port. A controller listens one port higher.
	Hosts []string
	// Racks has none, or each host's.
	Racks []string
	// Aliases are further names for every node's certificate.
	Aliases []string
	// Controllers is how many of the hosts are controllers too. 0 means three, or one of fewer.
	Controllers int
	// Data is the log directory. Nodes that share a host get folders of their own in it.
	Data string
	// Insecure leaves out TLS, logins and ACLs.
	Insecure bool
}

// AdminFile is the name of the client's file that logs in as a super user.
const AdminFile = "admin.properties"

// Cluster is a new cluster's nodes and files.
type Cluster struct {
	Nodes []*Node
	// Files begins with that of each node, in the same order.
	Files []File
	// Warnings say what the cluster would not survive.
	Warnings []string
}

// File is a file to write.
type File struct {
	Name, Text string
	Secret     bool // only its owner may read it
}

// Node is one node.
type Node struct {
	ID      int    `json:"id"`
	Address string `json:"address"`
	Rack    string `json:"rack"`
	// Controller is the address of its controller listener, if it has that role.
	Controller string `json:"controller"`

	host string
	port int
}

const defaultPort = 9092

var hostForm = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9._-]*[a-zA-Z0-9])?$`)

// Generate returns the nodes and files of a new cluster.
func Generate(o Options) (Cluster, error) {
	nodes, err := o.nodes()
	if err != nil {
		return Cluster{}, err
	}
	controllers := o.Controllers
	if controllers == 0 {
		if controllers = 3; len(nodes) < 3 {
			controllers = 1
		}
	}
	if controllers%2 != 1 || controllers > len(nodes) {
		return Cluster{}, fmt.Errorf("%d controllers will not do: choose an odd number, and no more than the hosts", controllers)
	}
	mostInRack := chooseControllers(nodes, controllers)
	if err := checkPorts(nodes); err != nil {
		return Cluster{}, err
	}
	var warnings []string
	switch {
	case controllers == 1:
		warnings = append(warnings, "with one controller, the cluster does not survive the loss of that node; it takes three")
	case len(o.Racks) > 0 && 2*mostInRack > controllers:
		warnings = append(warnings, "one rack holds most of the controllers, so its loss stops the cluster; it takes three racks to survive any")
	}
	files, err := o.files(nodes)
	return Cluster{nodes, files, warnings}, err
}

func (o Options) files(nodes []*Node) (files []File, err error) {
	layout := config.Layout{Protocol: "SASL_SSL", ClusterID: metadata.NewClusterID()}
	if o.Insecure {
		layout.Protocol = "PLAINTEXT"
	}
	for _, n := range nodes {
		data := o.Data
		if slices.ContainsFunc(nodes, func(other *Node) bool { return other != n && other.host == n.host }) {
			data = path.Join(data, fmt.Sprintf("node-%d", n.ID))
		}
		layout.Nodes = append(layout.Nodes, config.Placement{ID: int32(n.ID), LogDirs: data, Broker: n.Address, Controller: n.Controller})
	}
	for i, n := range nodes {
		files = append(files, File{fmt.Sprintf("server-%d.properties", n.ID), o.render(layout.Settings(layout.Nodes[i]), n.Rack), !o.Insecure})
	}
	if o.Insecure {
		return files, nil
	}
	s, err := newSecrets(layout.ClusterID)
	if err != nil {
		return nil, err
	}
	for i, n := range nodes {
		settings, err := s.nodeSettings(n, o.Aliases)
		if err != nil {
			return nil, err
		}
		files[i].Text += settings
	}
	return append(files, s.files(nodes)...), nil
}

func (o Options) nodes() (nodes []*Node, err error) {
	switch {
	case len(o.Hosts) == 0:
		return nil, errors.New("name at least one host")
	case len(o.Racks) > 0 && len(o.Racks) != len(o.Hosts):
		return nil, fmt.Errorf("there are %d racks for %d hosts: give each host's rack, in the same order", len(o.Racks), len(o.Hosts))
	case !isPlainValue(o.Data) || strings.Contains(o.Data, ","):
		return nil, fmt.Errorf("%q will not do as the data directory: give one path, with no comma", o.Data)
	}
	for _, alias := range o.Aliases {
		if net.ParseIP(alias) == nil && !hostForm.MatchString(alias) {
			return nil, fmt.Errorf("%q will not do as an alias: write a name or an address, with no port", alias)
		}
	}
	for i, text := range o.Hosts {
		n := &Node{ID: i + 1}
		if n.host, n.port, err = parseHost(strings.TrimSpace(text)); err != nil {
			return nil, err
		}
		if n.Address = net.JoinHostPort(n.host, strconv.Itoa(n.port)); len(o.Racks) > 0 {
			if n.Rack = strings.TrimSpace(o.Racks[i]); !isPlainValue(n.Rack) {
				return nil, fmt.Errorf("%q will not do as the rack of %s: give it a name", n.Rack, n.host)
			}
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// isPlainValue reports whether text is fit to be a value.
func isPlainValue(text string) bool {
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
func chooseControllers(nodes []*Node, count int) (mostInRack int) {
	inRack := make(map[string]int)
	for range count {
		free := slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return n.Controller != "" })
		n := slices.MinFunc(free, func(a, b *Node) int { return inRack[a.Rack] - inRack[b.Rack] })
		n.Controller = net.JoinHostPort(n.host, strconv.Itoa(n.port+1))
		inRack[n.Rack]++
		mostInRack = max(mostInRack, inRack[n.Rack])
	}
	return mostInRack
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

// render groups a node's settings under comments.
func (o Options) render(settings map[string]string, rack string) string {
	settings["broker.rack"] = rack
	lines := func(keys ...string) (text string) {
		for _, key := range keys {
			if settings[key] == "" {
				text += "#"
			}
			text += key + "=" + strings.NewReplacer(`\`, `\\`, "#", `\#`).Replace(settings[key]) + "\n"
		}
		return text
	}
	remark := "Both listeners take TLS and a login. This file holds secrets: keep its mode 0600."
	if o.Insecure {
		remark = "These listeners have no encryption and no login: keep them on a private network."
	}
	return "# Start this node with: tidemark server FILE\n" +
		lines("node.id", "process.roles", "broker.rack", "log.dirs") +
		"\n# " + remark + "\n" +
		lines("listeners", "listener.security.protocol.map", "inter.broker.listener.name", "controller.listener.names") +
		"\n# The first voters found the cluster once all of them run. A node that is added\n# later needs only the bootstrap servers.\n" +
		lines("tidemark.cluster.id", "controller.quorum.bootstrap.servers", "tidemark.quorum.initial.voters")
}
