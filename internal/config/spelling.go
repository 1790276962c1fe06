package config

import (
	"slices"
	"strings"
)

// didYouMean returns a sentence that suggests the nearest of names, or nothing
// if none is near.
func didYouMean(name string, names []string) string {
	const longestKey = 100
	if len(name) > longestKey {
		return ""
	}
	name = dotted(name)
	best, bestDistance := "", min(len(name)/4, 4)+1
	for _, candidate := range names {
		d := editDistance(name, candidate)
		if candidate == "log."+name || candidate == "tidemark."+name || strings.HasPrefix(candidate, name+".") && strings.Contains(name, ".") {
			d = min(d, 1)
		}
		if d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return ". Did you mean " + best + "?"
}

// dotted undoes the habits of environment variables and flags.
func dotted(name string) string {
	return strings.TrimPrefix(strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(name)), "kafka.")
}

// safetyKeys lists the keys without which a node may lose or expose data.
func safetyKeys() []string {
	names := append(ClusterWideKeys(), strings.Fields(`
		min.insync.replicas default.replication.factor offsets.topic.replication.factor
		transaction.state.log.replication.factor transaction.state.log.min.isr broker.rack delete.topic.enable log.cleaner.enable
		log.dirs log.dir metadata.log.dir controller.quorum.voters controller.quorum.bootstrap.servers zookeeper.connect
		listeners listener.security.protocol.map inter.broker.listener.name security.inter.broker.protocol controller.listener.names
		tidemark.http.tls.enable zookeeper.set.acl zookeeper.ssl.client.enable tidemark.zookeeper.digest`)...)
	for _, k := range slices.Concat(securityKeys(new(Security)), tlsKeys(), saslKeys()) {
		if !strings.HasPrefix(k.name, "quota.") {
			names = append(names, k.name)
		}
	}
	return names
}

// meantFor returns the safety or security key that an unknown one is a single
// slip away from, or "". A topic's key in a node's file counts as such a slip.
func meantFor(name string) string {
	names := safetyKeys()
	base := withoutListener(name)
	if parts := strings.SplitN(name, ".", 3); base == name && len(parts) == 3 && oneSlip(dotted(parts[0]+"."+parts[1]+"."), listenerPrefix) {
		if meant := listenerPrefix + parts[2]; slices.Contains(names, withoutListener(meant)) {
			return printable(meant)
		}
	}
	if slices.Contains(names, base) {
		return "" // Spelt well, under a listener that cannot override it.
	}
	if k, err := findTopicKey(topicKeys(new(Topic)), name); err == nil && len(k.from) > 0 && slices.Contains(names, k.from[0].name) {
		return k.from[0].name
	}
	base = dotted(base)
	if slices.Contains(names, base) {
		return base
	}
	if i := slices.IndexFunc(names, func(key string) bool { return oneSlip(base, key) || key == "log."+base || key == "tidemark."+base }); i >= 0 {
		return names[i]
	}
	// The slip may lie between a listener's name, a mechanism and the key.
	if i := slices.IndexFunc(names, func(key string) bool { return strings.HasSuffix(name, key) }); i >= 0 && strings.HasPrefix(name, "listener") {
		return listenerPrefix + "LISTENER.[MECHANISM.]" + names[i]
	}
	if unit, ok := strings.CutPrefix(base, "log.retention."); ok && !strings.Contains(unit, ".") {
		return "log.retention.hours" // It has a unit that Kafka lacks, such as days.
	}
	return ""
}

// oneSlip reports whether two names differ by at most one letter that is wrong,
// missing or extra, or by two that are swapped.
func oneSlip(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}

// editDistance is Levenshtein's distance, in bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
