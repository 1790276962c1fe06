package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func (a *app) profileCommand() *cobra.Command {
	var node int32
	var path string
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "profile " + strings.Join(status.Profiles(), "|"),
		Short: "Save a profile of a running node",
		Long: `Save a profile of a node's CPU time, memory or goroutines, for ` + "`go tool pprof`" + `. It holds
functions and counts, and no data. It takes the right to alter the cluster.`,
		Example: `  tidemark profile cpu --node 1 --duration 30s
  tidemark profile heap --node 1 --out heap.pprof`,
		Args: cobra.ExactArgs(1), ValidArgs: status.Profiles(),
	}
	conn := a.connectionFlags(cmd)
	cmd.Flags().Int32Var(&node, "node", 0, "the node's `id`")
	cmd.Flags().StringVar(&path, "out", "", "the new `file` (default KIND-ID.pprof)")
	cmd.Flags().DurationVar(&duration, "duration", 10*time.Second, "the `time` for which to watch the CPU")
	_ = cmd.MarkFlagRequired("node")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kind := args[0]
		switch {
		case !slices.Contains(status.Profiles(), kind):
			return usagef("there is no profile %q: write %s", kind, strings.Join(status.Profiles(), ", "))
		case duration <= 0 || duration > status.MaxProfileDuration:
			return usagef("--duration must be above zero, and at most %v", status.MaxProfileDuration)
		case kind != "cpu" && cmd.Flags().Changed("duration"):
			return usagef("only a profile of the CPU has a --duration")
		}
		path = cmp.Or(path, fmt.Sprintf("%s-%d.pprof", kind, node))
		err := createPrivately(path, func(file *os.File) error {
			nodes, view, err := conn.members(cmd.Context())
			if err != nil {
				return err
			}
			d, err := nodes.Diagnose(cmd.Context(), view, node, status.DiagnoseRequest{Profile: kind, Duration: duration})
			if err == nil {
				_, err = file.Write(d.Profile)
			}
			return err
		})
		if err == nil {
			a.result(map[string]string{"file": path}, func() { a.out.Printf("Wrote %s. Read it with `go tool pprof`.\n", path) })
		}
		return err
	}
	return cmd
}

// createPrivately makes a new file that only its owner can read, and leaves none if fill fails.
func createPrivately(path string, fill func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists: remove it, or name another file", path)
	} else if err != nil {
		return err
	}
	if err = cmp.Or(fill(file), file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
