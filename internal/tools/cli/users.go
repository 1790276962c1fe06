package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

type usersTool struct {
	*app
	user       string
	mechanisms []string
	iterations uint16
	yes        bool
}

func (a *app) usersCommand() *cobra.Command {
	u := &usersTool{app: a}
	cmd := &cobra.Command{
		Use:   "users",
		Short: "List SCRAM users, set their passwords and delete them",
		Long: `List the SCRAM users in the cluster's metadata, set their passwords and delete them.
A password is asked for, or read from standard input, so that no list of processes
and no shell history shows it.`,
		Example: `  tidemark users
  tidemark users set-password shop
  tidemark users delete shop --yes`,
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd)
	add := func(use, short, example string, args cobra.PositionalArgs, run func(context.Context, *ops.Client) error) *cobra.Command {
		sub := &cobra.Command{Use: use, Short: short, Example: "  tidemark users " + example, Args: cobra.MatchAll(args, u.checkArgs), RunE: conn.running(run)}
		sub.Flags().StringArrayVar(&u.mechanisms, "mechanism", ops.Mechanisms(), "only this `mechanism`; repeatable")
		completeWords(sub, "mechanism", ops.Mechanisms()...)
		cmd.AddCommand(sub)
		return sub
	}
	cmd.RunE = add("list [NAME]", "List users and their mechanisms", "list", cobra.MaximumNArgs(1), u.list).RunE
	add("set-password NAME", "Create a user, or change a password", "set-password shop --mechanism SCRAM-SHA-512 < password.txt", needsArgs(1), u.setPassword).
		Flags().Uint16Var(&u.iterations, "iterations", defaultIterations, "the `rounds` of hashing, from 4096 to 16384")
	add("delete NAME", "Delete a user's credentials", "delete shop --yes", needsArgs(1), u.delete).
		Flags().BoolVarP(&u.yes, "yes", "y", false, "do not ask")
	importer := &usersImport{usersTool: u, source: connection{app: a}}
	importer.addFlags(add("import [NAME]", "Take over Kafka's SCRAM users, with the passwords that they have",
		"import --from-dump metadata.txt", cobra.MaximumNArgs(1), importer.run))
	return cmd
}

// checkArgs takes the user's name.
func (u *usersTool) checkArgs(_ *cobra.Command, args []string) error {
	if slices.ContainsFunc(u.mechanisms, func(name string) bool { return !slices.Contains(ops.Mechanisms(), name) }) {
		return errors.New("--mechanism is SCRAM-SHA-256 or SCRAM-SHA-512; the users of PLAIN are in the nodes' sasl.jaas.config")
	}
	if len(args) > 0 {
		if u.user = args[0]; u.user == "" {
			return errors.New("the user's name is empty")
		}
	}
	return nil
}

// credentials returns those that the command line selects.
func (u *usersTool) credentials(ctx context.Context, cl *ops.Client) ([]ops.Credential, error) {
	found, err := cl.Credentials(ctx)
	found = slices.DeleteFunc(found, func(c ops.Credential) bool {
		return u.user != "" && u.user != c.User || !slices.Contains(u.mechanisms, c.Mechanism)
	})
	if err == nil && len(found) == 0 && u.user != "" {
		err = fmt.Errorf("user %s has no such credential: see `tidemark users list`", u.user)
	}
	return found, err
}

func (u *usersTool) list(ctx context.Context, cl *ops.Client) error {
	found, err := u.credentials(ctx, cl)
	if err != nil {
		return err
	}
	u.result(found, func() {
		var rows [][]any
		for _, c := range found {
			rows = append(rows, []any{c.User, c.Mechanism, c.Iterations})
		}
		u.out.Table("USER\tMECHANISM\tITERATIONS", rows)
	})
	return nil
}

func (u *usersTool) setPassword(ctx context.Context, cl *ops.Client) error {
	password, err := u.readPassword(ctx)
	if err != nil {
		return err
	}
	if password == "" {
		return errors.New("the password is empty: type it, or give it on standard input")
	}
	var set []ops.Credential
	for _, mechanism := range u.mechanisms {
		c := ops.Credential{User: u.user, Mechanism: mechanism, Iterations: int32(u.iterations)}
		if err := cl.SetCredential(ctx, c, password); err != nil {
			return err
		}
		set = append(set, c)
	}
	u.result(set, func() { u.out.Printf("Set the password of %s for %s.\n", u.user, strings.Join(u.mechanisms, " and ")) })
	return nil
}

// readPassword takes the first line of standard input or, on a terminal, asks twice.
func (u *usersTool) readPassword(ctx context.Context) (string, error) {
	if !u.interactive {
		var first string
		err := eachLine(ctx, u.Stdin, false, func(_ int, line []byte) error {
			first = string(line)
			return io.EOF
		})
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return first, err
	}
	terminal := int(u.Stdin.(*os.File).Fd())
	if state, err := term.GetState(terminal); err == nil {
		defer term.Restore(terminal, state) //nolint:errcheck // It turns the echo back on after an interrupt, if it can.
	}
	var typed [2]string
	for i, prompt := range []string{"Password: ", "Again: "} {
		u.log.Printf("%s", prompt)
		line, err := interruptibly(ctx, func() ([]byte, error) { return term.ReadPassword(terminal) })
		if u.log.Printf("\n"); err != nil {
			return "", err
		}
		typed[i] = string(line)
	}
	if typed[0] != typed[1] {
		return "", errors.New("nothing was changed: the two passwords differ")
	}
	return typed[0], nil
}

func (u *usersTool) delete(ctx context.Context, cl *ops.Client) error {
	found, err := u.credentials(ctx, cl)
	if err == nil {
		err = u.confirm(ctx, u.yes, "delete the credentials of "+u.user)
	}
	if err != nil {
		return err
	}
	for _, c := range found {
		if err := cl.DeleteCredential(ctx, c); err != nil {
			return err
		}
	}
	u.result(found, func() {
		u.out.Printf("Deleted %s of %s. Connections that logged in with them are closed. The user's ACLs remain.\n", english.Plural(len(found), "credential", ""), u.user)
	})
	return nil
}
