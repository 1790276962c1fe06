package cli

import "github.com/spf13/cobra"

// commandGroup is a heading in the help, and the commands under it.
type commandGroup struct {
	title    string
	commands []*cobra.Command
}

func (a *app) commands() []commandGroup {
	return []commandGroup{
		{"Run nodes", []*cobra.Command{a.devCommand(), a.initCommand(), a.serverCommand(), a.migrateCommand(), a.versionCommand()}},
		{"Work with data", []*cobra.Command{
			a.topicsCommand(), a.produceCommand(), a.consumeCommand(), a.groupsCommand(), a.schemasCommand(), a.mirrorCommand(), a.configsCommand(), a.transactionsCommand(),
		}},
		{"Operate a cluster", []*cobra.Command{
			a.statusCommand(), a.doctorCommand(), a.canStopCommand(), a.rebalanceCommand(), a.decommissionCommand(),
			a.controllersCommand(), a.clusterLevelCommand(), a.leaderElectionCommand(), a.reassignCommand(), a.restoreCommand(),
		}},
		{"See who uses it", []*cobra.Command{a.topCommand(), a.clientsCommand(), a.auditCommand(), a.profileCommand()}},
		{"Control access", []*cobra.Command{a.aclsCommand(), a.usersCommand()}},
	}
}

// kafkaTools maps the name of each of Kafka's tools to the command that takes
// its flags.
func kafkaTools() map[string]string {
	return map[string]string{
		"kafka-acls":                "acls",
		"kafka-server-start":        "server",
		"kafka-topics":              "topics",
		"kafka-configs":             "configs",
		"kafka-consumer-groups":     "groups",
		"kafka-console-producer":    "produce",
		"kafka-console-consumer":    "consume",
		"kafka-leader-election":     "leader-election",
		"kafka-reassign-partitions": "reassign-partitions",
	}
}
