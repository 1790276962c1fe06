// Package cli is the tidemark command line. Its commands speak the Kafka
// protocol, so most of them work on Apache Kafka too.
//
// Each command has a file of its own and a line in commands.go. It reads flags,
// asks and prints; what it does to a cluster is in package ops. A command that
// stands for one of Kafka's tools chooses its action as that tool does, mostly by
// a flag. Tidemark's own have subcommands.
//
// A command writes results to app.out and progress to app.log, and returns its
// failure, which Run prints and turns into an exit code. One run shares nothing with
// another, so there is no lock between them, and tests call Run side by side.
package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// Env is what a run takes from its process.
type Env struct {
	Args           []string // the first is the program's name
	Environ        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Dial opens connections to brokers. Nil means TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Daemonize, if set, keeps SIGHUP and SIGPIPE from ending the process, and returns the SIGHUPs.
	Daemonize func() <-chan os.Signal
}

// Main runs the process's command line and returns its exit code. The first
// interrupt ends the command's context; a second kills the process.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	limitHeap(ctx)
	return Run(ctx, Env{Args: os.Args, Environ: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Daemonize: daemonize})
}

func daemonize() <-chan os.Signal {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)
	return hangups
}

// app is what the commands of one run share.
type app struct {
	Env
	out, log    *screen.Screen // standard output and standard error
	json        bool           // --json
	interactive bool           // a user can answer a prompt
}

// Run runs one command line and returns its exit code.
func Run(ctx context.Context, env Env) int {
	a := &app{Env: env}
	styled := a.getenv("NO_COLOR") == "" && a.getenv("TERM") != "dumb"
	a.out, a.log = screen.New(env.Stdout, styled), screen.New(env.Stderr, styled)
	a.interactive = screen.IsTerminal(env.Stdin) && a.log.Terminal()
	return a.run(ctx)
}

func (a *app) run(ctx context.Context) int {
	root := a.rootCommand()
	started := false
	markStart(root, &started)
	root.SetArgs(arguments(a.Args))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		err = a.out.Err()
	} else if !started {
		err = usagef("%w", err)
	}
	return a.report(ctx, cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tidemark",
		Short: "A replicated log cluster that Kafka's clients and tools can use",
		Example: `  tidemark dev
  tidemark topics --create --topic orders --partitions 6
  tidemark status --watch`,
		PersistentPreRunE: refuseEmptyFlags,
		SilenceErrors:     true,
		SilenceUsage:      true,
	}
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	for _, group := range a.commands() {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}

// markStart arranges to tell a command's own failures from cobra's complaints
// about its arguments, which have no type of their own.
func markStart(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		markStart(sub, started)
	}
}

// arguments returns what follows the program's name. Called through a link
// with the name of one of Kafka's tools, the program acts as that tool. So it does
// if such a name comes first, as a container's command does after the entry point.
func arguments(args []string) []string {
	if slices.Equal(args[1:], []string{"--version"}) {
		return []string{"version"}
	}
	for i, arg := range args[:min(2, len(args))] {
		name := filepath.Base(arg)
		if command, ok := kafkaTools()[strings.TrimSuffix(name, filepath.Ext(name))]; ok {
			return append([]string{command}, args[i+1:]...)
		}
	}
	return append([]string{}, args[1:]...) // Given nil, cobra would read os.Args.
}

func (a *app) getenv(name string) string {
	for _, entry := range a.Environ {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// result prints value under --json, and otherwise calls text.
func (a *app) result(value any, text func()) {
	if a.json {
		a.out.JSON(value)
	} else {
		text()
	}
}

// confirm returns nil if yes is set or the user agrees to the action, which is
// a phrase such as "delete these 3 topics".
func (a *app) confirm(ctx context.Context, yes bool, action string) error {
	if yes {
		return nil
	}
	if !a.interactive {
		return fmt.Errorf("nothing was changed: add --yes to %s", action)
	}
	a.log.Printf("Really %s? [y/N] ", action)
	answer, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(a.Stdin).ReadString('\n') })
	if answer = strings.ToLower(strings.TrimSpace(answer)); err != nil || answer != "y" && answer != "yes" {
		return fmt.Errorf("nothing was changed: you did not agree to %s", action)
	}
	return nil
}

// interruptibly calls read, which waits for standard input, and returns early
// if ctx ends. Such a read cannot be stopped, so it lasts until the process exits.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := read()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}

// warn writes a sentence to standard error.
func (a *app) warn(format string, args ...any) {
	a.log.Printf("%s %s\n", a.log.Warn("Warning:"), fmt.Sprintf(format, args...))
}
