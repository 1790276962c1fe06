package config

import (
	"maps"
	"net"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// notSettings matches the KAFKA_ variables that steer Kafka's scripts and
	// images, and those that Kubernetes defines for a service named kafka.
	notSettings  = regexp.MustCompile(`_OPTS$|^KAFKA_(LOG4J|TOOLS_LOG4J|JMX|PORT_|VERSION$|HOME$|DEBUG$|HEAP$)|_SERVICE_(HOST|PORT)|_PORT_\d+_`)
	jaasOption   = regexp.MustCompile(`-Djava\.security\.auth\.login\.config==?("[^"]+|'[^']+|[^\s"']+)`)
	fileScheme   = regexp.MustCompile(`^file:(//)?`)
	continuation = regexp.MustCompile(`\\[ \t]*\r?\n\s*`)
)

// JAASFileKey names a JAAS file, in the settings of a node or of a command.
const JAASFileKey = "tidemark.jaas.file"

const variableOrigin = "environment variable "

func environmentMap(environ []string) map[string]string {
	variables := make(map[string]string, len(environ))
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}

// environmentSettings translates variables as Kafka's container images do. Those
// copy each value into a properties file, so a backslash in it is an escape. Outside
// the image it only continues a line, since it may be part of a Windows path.
func environmentSettings(environ []string, inImage bool) ([]setting, error) {
	var settings []setting
	variables := environmentMap(environ)
	for _, variable := range slices.Sorted(maps.Keys(variables)) {
		name, value := translateVariable(variable, continuation.ReplaceAllString(variables[variable], ""))
		if name == "" {
			continue
		}
		s := newSetting(name, value, variableOrigin+printable(variable))
		if inImage {
			var err error
			if s.value, s.strayEscape, err = unescape(s.value); err != nil {
				return nil, s.errorf(`\u must be followed by four hexadecimal digits: write \\ for a backslash`)
			}
		}
		settings = append(settings, s)
	}
	return settings, nil
}

// JAASFile returns the file that Java would take from the options in KAFKA_OPTS, or "".
func JAASFile(options string) (path string) {
	for _, match := range jaasOption.FindAllStringSubmatch(options, -1) {
		path = fileScheme.ReplaceAllString(strings.TrimLeft(match[1], `"'`), "")
	}
	return path
}

// listenAsAdvertised gives each listener that a variable advertises a port, as Kafka's
// images do. Outside the image, one that is advertised on loopback stays there.
func (l *loader) listenAsAdvertised() {
	origin := l.written[advertisedKey].origin
	if l.isSet("listeners") || len(l.advertised) == 0 || !strings.HasPrefix(origin, variableOrigin) {
		return
	}
	l.refuseObsoleteAddress()
	var listeners []string
	for _, a := range l.advertised {
		host := hostOf(a.Bind)
		if l.image != nil || !loopback(host) {
			host = ""
		} else if host == "localhost" {
			host = "127.0.0.1"
		}
		listeners = append(listeners, a.Name+"://"+net.JoinHostPort(host, portOf(a.Bind)))
	}
	l.assume("listeners", strings.Join(listeners, ","), "derived from the "+origin)
}

// translateVariable returns an empty key for a variable that is no setting.
func translateVariable(variable, value string) (name, text string) {
	switch variable {
	case "CLUSTER_ID", "KAFKA_CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID":
		return "tidemark.cluster.id", value
	case "KAFKA_OPTS":
		if file := JAASFile(value); file != "" {
			return JAASFileKey, file
		}
	}
	rest, ok := strings.CutPrefix(variable, "KAFKA_")
	if !ok || notSettings.MatchString(variable) || strings.HasPrefix(value, "tcp://") {
		return "", ""
	}
	name = strings.NewReplacer("___", "-", "__", "_", "_", ".").Replace(strings.ToLower(strings.TrimPrefix(rest, "CFG_")))
	switch name {
	case "ssl.keystore.filename", "ssl.truststore.filename":
		return strings.TrimSuffix(name, "filename") + "location", path.Join(imageSecrets, value)
	case "ssl.key.credentials", "ssl.keystore.credentials", "ssl.truststore.credentials":
		return strings.TrimSuffix(name, "credentials") + "password", "${directory:" + imageSecrets + ":" + value + "}"
	}
	return name, value
}
