package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"strconv"
	"strings"
	"unicode"
)

// hostPort checks an address and returns it in the form that net.Dial takes.
func hostPort(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil || strings.ContainsFunc(host, notInHost) {
		return "", fmt.Errorf("write %q as host:port, with brackets around an IPv6 address and commas between items", text)
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return "", fmt.Errorf("write the port in %q as a number up to 65535, with commas between items", text)
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

func notInHost(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_:%", r)
}

// remoteAddress is hostPort for the address of another machine.
func remoteAddress(text string) (string, error) {
	if _, bare, ok := strings.Cut(text, "://"); ok {
		text = bare
	}
	address, err := hostPort(text)
	if err == nil && hostOf(address) == "" {
		return "", fmt.Errorf("write a host before the port in %q", text)
	}
	return address, err
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// wildcard reports whether host stands for every interface.
func wildcard(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "" || err == nil && ip.IsUnspecified()
}

func loopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func listenerName(text string) (string, error) {
	if strings.ContainsAny(text, ":%") || strings.ContainsFunc(text, notInHost) {
		return "", fmt.Errorf("write only letters, digits, - and _ in the listener name %q", text)
	}
	return strings.ToUpper(text), nil
}

// parseListener reads NAME://host:port into Name and Bind.
func parseListener(text string) (Listener, error) {
	name, address, ok := strings.Cut(text, "://")
	if !ok || name == "" {
		return Listener{}, fmt.Errorf("write %q as NAME://host:port, such as PLAINTEXT://:9092", text)
	}
	name, err := listenerName(name)
	if err != nil {
		return Listener{}, err
	}
	address, err = hostPort(address)
	return Listener{Name: name, Bind: address}, err
}

func parseProtocol(text string) (string, error) {
	return anyCase(Plaintext, SSL, SASLPlaintext, SASLSSL)(text)
}

func parseProtocolMap(text string) (map[string]string, error) {
	protocols := make(map[string]string)
	for _, item := range SplitList(text) {
		name, protocol, _ := strings.Cut(item, ":")
		name = strings.ToUpper(strings.TrimSpace(name))
		protocol, err := parseProtocol(strings.TrimSpace(protocol))
		if err != nil {
			return nil, fmt.Errorf("%q is not NAME:PROTOCOL; for the protocol, %w", item, err)
		}
		if earlier, ok := protocols[name]; ok && earlier != protocol {
			return nil, fmt.Errorf("give %q one protocol, not two", name)
		}
		protocols[name] = protocol
	}
	return protocols, nil
}

func parseVoter(text string) (Voter, error) {
	id, address, ok := strings.Cut(text, "@")
	number, err := strconv.ParseUint(id, 10, 31)
	if !ok || err != nil {
		return Voter{}, fmt.Errorf("write %q as id@host:port", text)
	}
	address, err = remoteAddress(address)
	return Voter{ID: int32(number), Address: address}, err
}

func parseHostLimits(text string) (map[string]int, error) {
	limits := make(map[string]int)
	for _, item := range SplitList(text) {
		colon := strings.LastIndex(item, ":")
		count, err := strconv.ParseUint(strings.TrimSpace(item[colon+1:]), 10, 31)
		if colon < 1 || err != nil {
			return nil, fmt.Errorf("write %q as host:count", item)
		}
		limits[strings.Trim(item[:colon], "[] ")] = int(count)
	}
	return limits, nil
}

// ParseZooKeeperConnect reads "host:port,host:port/chroot". The port is 2181
// where it is left out.
func ParseZooKeeperConnect(text string) (servers []string, chroot string, err error) {
	hosts, chroot, _ := strings.Cut(text, "/")
	if strings.ContainsAny(chroot, ", ") {
		return nil, "", errors.New("write the chroot once, after the last server: host1:2181,host2:2181/chroot")
	}
	if chroot = path.Clean("/" + chroot); chroot == "/" {
		chroot = ""
	}
	for _, server := range SplitList(hosts) {
		if !strings.Contains(server, ":") || strings.HasSuffix(server, "]") {
			server += ":2181"
		}
		if server, err = remoteAddress(server); err != nil {
			return nil, "", err
		}
		servers = append(servers, server)
	}
	if len(servers) == 0 && text != "" {
		return nil, "", errors.New("write at least one server: host:2181/chroot")
	}
	return servers, chroot, nil
}
