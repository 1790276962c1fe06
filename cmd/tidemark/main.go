// Tidemark runs the nodes of a replicated log cluster that Kafka's clients can
// use, and the commands that operate one.
package main

import (
	"os"

	"github.com/tidemark-log/tidemark/internal/tools/cli"
)

func main() { os.Exit(cli.Main()) }
