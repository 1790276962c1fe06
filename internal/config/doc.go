// Package config turns Kafka's settings into typed values.
//
// One table of keys, split by area over the keys_*.go files, gives each
// setting's type, default, scope and description, and the field that it fills.
// Reading files, validating dynamic changes, answering DescribeConfigs and
// docs/configuration.md all work from that table.
//
// A Node or a Topic never changes once built, so the package has no locks. A
// dynamic change makes a new value, through Node.WithDynamic, Node.WithStatements
// or Node.Topic.
package config
