package config

import "strings"

// OwnKeysTag is an empty tagged field, far above Kafka's own, on DescribeConfigs. It asks
// for the topic settings that only Tidemark has. Without it they are shown only by name,
// because MirrorMaker 2 would copy them to a Kafka cluster, which then refuses the topic.
const OwnKeysTag = 10081

// IsOwnKey reports whether Kafka lacks a key.
func IsOwnKey(name string) bool { return strings.HasPrefix(name, "tidemark.") }

// IsSecret reports whether a node's key holds a password or a private key.
func IsSecret(name string) bool {
	k, known := scratchTable().find(name)
	return known && k.sensitive()
}
