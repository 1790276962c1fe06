package config

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"
)

const (
	protocolMapKey = "listener.security.protocol.map"
	controllersKey = "controller.listener.names"
	interBrokerKey = "inter.broker.listener.name"
	advertisedKey  = "advertised.listeners"
)

// resolveListeners gives each listener its protocol and advertised address.
func (l *loader) resolveListeners() {
	if len(l.Listeners) == 0 {
		l.failf("listeners", "name at least one, such as PLAINTEXT://:9092")
	}
	l.refuseObsoleteAddress()
	l.keepLoneNodeLocal()
	l.defaultControllerProtocol()
	for i := range l.Listeners {
		listener := &l.Listeners[i]
		if listener.Protocol = l.Protocols[listener.Name]; listener.Protocol == "" {
			l.failf(protocolMapKey, "add the listener %s to it, as in %[1]s:PLAINTEXT or %[1]s:SSL", listener.Name)
		}
		for _, other := range l.Listeners[:i] {
			if other.Name == listener.Name || clash(other.Bind, listener.Bind) {
				l.failf("listeners", "give each listener its own name and port: %s and %s share one", other.Name, listener.Name)
			}
		}
		listener.Advertised = l.advertise(*listener)
	}
	for i, a := range l.advertised {
		_, served := l.Listener(a.Name)
		switch host := hostOf(a.Bind); {
		case !served && !slices.Contains(l.ControllerListeners, a.Name):
			l.failf(advertisedKey, "remove %s, or add it to listeners", a.Name)
		case host != "" && wildcard(host):
			l.failf(advertisedKey, "write the name or address by which others reach this machine: they cannot connect to %s", host)
		case slices.ContainsFunc(l.advertised[:i], func(b Listener) bool { return b.Name == a.Name }):
			l.failf(advertisedKey, "give %s one address, not two", a.Name)
		}
	}
	l.checkOverriddenListeners()
}

// keepLoneNodeLocal keeps a cluster of one, which by default has no login, off the
// network until its settings name an address there.
func (l *loader) keepLoneNodeLocal() {
	reachable := slices.ContainsFunc(l.advertised, func(a Listener) bool { return !loopback(hostOf(a.Bind)) })
	if l.Standalone() && !l.isSet("listeners") && !reachable {
		l.Listeners[0].Bind = "127.0.0.1:9092"
	}
}

func clash(a, b string) bool {
	sameHost := hostOf(a) == hostOf(b) || hostOf(a) == "" || hostOf(b) == ""
	return sameHost && portOf(a) == portOf(b) && portOf(a) != "0"
}

// refuseObsoleteAddress stops a node from listening on every interface when
// its file seems to say otherwise.
func (l *loader) refuseObsoleteAddress() {
	if l.isSet("listeners") {
		return
	}
	host, port := l.written["host.name"].value, cmp.Or(l.written["port"].value, "9092")
	name := "port"
	if host != "" {
		name = "host.name"
	}
	if host != "" || port != "9092" {
		l.failf(name, "write listeners=PLAINTEXT://%s in its place: Kafka 3.0 dropped this key", printable(net.JoinHostPort(host, port)))
	}
}

// defaultControllerProtocol follows Kafka: controller listeners may go unmapped
// only where nothing is secured, so that none is left open by oversight.
func (l *loader) defaultControllerProtocol() {
	secured := slices.ContainsFunc(l.Listeners, func(listener Listener) bool {
		return cmp.Or(l.Protocols[listener.Name], Plaintext) != Plaintext
	})
	for _, name := range l.ControllerListeners {
		if l.Protocols[name] == "" && !secured && !l.isSet(protocolMapKey) {
			l.Protocols[name] = Plaintext
		}
	}
}

func (l *loader) advertise(listener Listener) string {
	address := listener.Bind
	own := slices.IndexFunc(l.Quorum.Voters, func(v Voter) bool { return v.ID == l.ID })
	if own >= 0 && slices.Index(l.ControllerListeners, listener.Name) == 0 {
		address = l.Quorum.Voters[own].Address
	}
	if i := slices.IndexFunc(l.advertised, func(a Listener) bool { return a.Name == listener.Name }); i >= 0 {
		address = l.advertised[i].Bind
	}
	if !wildcard(hostOf(address)) {
		return address
	}
	host, err := machineName()
	if err != nil {
		l.failf(advertisedKey, "give %s a host, because this machine's name is unknown: %v", listener.Name, err)
	}
	return net.JoinHostPort(host, portOf(address))
}

// checkOverriddenListeners catches overrides that would silently apply to no
// listener, and so leave one less guarded than the file says.
func (l *loader) checkOverriddenListeners() {
	for _, name := range slices.Sorted(maps.Keys(l.layers.static)) {
		rest, ok := strings.CutPrefix(name, listenerPrefix)
		listener, _, _ := strings.Cut(rest, ".")
		_, mapped := l.Protocols[strings.ToUpper(listener)]
		switch {
		case !ok:
		case listener != strings.ToLower(listener):
			l.failf(name, "write the listener's name in lower case, or the setting would not apply")
		case mapped || listener == "http":
		case slices.ContainsFunc(l.Listeners, func(own Listener) bool { return oneSlip(listener, strings.ToLower(own.Name)) }) &&
			slices.Contains(safetyKeys(), withoutListener(name)):
			l.failf(name, "correct the listener's name, or remove the setting: it is one slip away from a listener that would go without it")
		default:
			l.warnf("%s%s is ignored: there is no listener of that name", l.written[name].where(), printable(name))
		}
	}
}

// checkControllerListeners checks a node that belongs to a Raft quorum.
func (l *loader) checkControllerListeners() {
	if len(l.ControllerListeners) == 0 {
		l.failf(controllersKey, "name the listener on which controllers are reached, such as CONTROLLER")
		return
	}
	first := l.ControllerListeners[0]
	if _, served := l.Listener(first); l.Controller && !served {
		l.failf("listeners", "add the controller's listener, as in %s://:9093", first)
	} else if l.Protocols[first] == "" {
		l.failf(protocolMapKey, "add the listener %s to it, as in %[1]s:PLAINTEXT or %[1]s:SSL", first)
	}
	for _, listener := range l.Listeners {
		switch forControllers := slices.Contains(l.ControllerListeners, listener.Name); {
		case forControllers && !l.Controller:
			l.failf("listeners", "remove %s, or add controller to process.roles", listener.Name)
		case !forControllers && !l.Broker:
			l.failf("listeners", "remove %s, or add broker to process.roles", listener.Name)
		}
	}
}

func (l *loader) chooseInterBroker() {
	const protocolKey = "security.inter.broker.protocol"
	if !l.Broker {
		l.InterBrokerListener = ""
		return
	}
	var names []string
	for _, listener := range l.Listeners {
		if !slices.Contains(l.ControllerListeners, listener.Name) {
			names = append(names, listener.Name)
		}
	}
	source := interBrokerKey
	switch {
	case len(names) == 0:
		l.failf("listeners", "add one for clients and brokers, such as PLAINTEXT://:9092")
		return
	case l.isSet(interBrokerKey):
		if l.isSet(protocolKey) && l.Protocols[l.InterBrokerListener] != l.interBroker {
			l.failf(protocolKey, "remove it: %s picks a listener with another protocol", interBrokerKey)
		}
	case l.isSet(protocolKey):
		l.InterBrokerListener, source = l.interBroker, protocolKey
	case len(names) == 1:
		l.InterBrokerListener = names[0]
	default:
		l.InterBrokerListener = Plaintext
	}
	if !slices.Contains(names, l.InterBrokerListener) {
		l.failf(source, "name the listener that brokers use among themselves, one of %s", strings.Join(names, ", "))
	}
}
