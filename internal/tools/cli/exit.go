package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Exit codes. Scripts rely on them.
const (
	exitFailed      = 1
	exitUsage       = 2   // the command line is wrong; nothing was tried
	exitUnreachable = 3   // no broker answered
	exitNo          = 4   // a check ran, and its answer is no
	exitInterrupted = 130 // as a shell reports Ctrl-C
)

// exitError is a failure with an exit code other than exitFailed.
type exitError struct {
	code int
	err  error // nil if the command has said all that there is to say
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }
func (e *exitError) Unwrap() error { return e.err }

func usagef(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// report prints a command's failure and returns the exit code.
func (a *app) report(ctx context.Context, cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	code := exitFailed
	if exit, ok := errors.AsType[*exitError](err); ok {
		if code = exit.code; exit.err == nil {
			return code
		}
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		a.log.Printf("Interrupted.\n")
		return exitInterrupted
	}
	a.printError(err)
	if code == exitUsage {
		a.log.Printf("Run '%s --help' for flags and examples.\n", cmd.CommandPath())
	}
	return code
}

func (a *app) printError(err error) {
	a.log.Printf("%s ", a.log.Bad("Error:"))
	for line := range strings.Lines(strings.TrimSpace(err.Error())) {
		a.log.Printf("%s\n", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  "))
	}
}
