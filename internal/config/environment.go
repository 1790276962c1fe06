package config

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// notSettings matches the KAFKA_ variables that steer Kafka's scripts and
	// images, and those that Kubernetes defines for a service named kafka.
	notSettings = regexp.MustCompile(`_OPTS$|^KAFKA_(LOG4J|TOOLS_LOG4J|JMX|PORT_|VERSION$|HOME$|DEBUG$|HEAP$)|_SERVICE_(HOST|PORT)|_PORT_\d+_`)
	jaasOption  = regexp.MustCompile(`-Djava\.security\.auth\.login\.config==?"?([^\s"]+)`)
)

// imageSecrets is where Kafka's container image looks for stores and passwords.
const imageSecrets = "/etc/kafka/secrets"

func environmentMap(environ []string) map[string]string {
	variables := make(map[string]string, len(environ))
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}

// environmentSettings translates variables as Kafka's container images do.
func environmentSettings(environ []string) []setting {
	var settings []setting
	variables := environmentMap(environ)
	for _, variable := range slices.Sorted(maps.Keys(variables)) {
		if name, value := translateVariable(variable, variables[variable]); name != "" {
			settings = append(settings, newSetting(name, value, "environment variable "+printable(variable)))
		}
	}
	return settings
}

// translateVariable returns an empty key for a variable that is no setting.
func translateVariable(variable, value string) (name, text string) {
	switch variable {
	case "CLUSTER_ID", "KAFKA_CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID":
		return "tidemark.cluster.id", value
	case "KAFKA_OPTS":
		if match := jaasOption.FindStringSubmatch(value); match != nil {
			return "tidemark.jaas.file", match[1]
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
