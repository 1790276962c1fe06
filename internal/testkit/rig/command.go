package rig

import (
	"context"
	"fmt"
	"os/exec"
)

// Command is exec.CommandContext for a process that must not outlive this one.
func Command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	dieWithParent(cmd)
	return cmd
}

// Quietly runs a command, and shows its output only in the error if it fails.
func Quietly(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
