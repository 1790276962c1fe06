package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/term"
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
		Example: `  tidemark users --set-password --user shop
  tidemark users --set-password --user shop --mechanism SCRAM-SHA-512 < password.txt
  tidemark users --list
  tidemark users --delete --user shop --yes`,
		Args: cobra.NoArgs,
	}
	conn := a.connectionFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&u.user, "user", "", "the user's `name`")
	f.StringArrayVar(&u.mechanisms, "mechanism", nil, "only this `mechanism`, SCRAM-SHA-256 or SCRAM-SHA-512 (default both)")
	f.Uint16Var(&u.iterations, "iterations", defaultIterations, "the `rounds` of hashing, from 4096 to 16384")
	f.BoolVarP(&u.yes, "yes", "y", false, "do not ask")
	bindActions(cmd, conn,
		action{"list", "list users and their mechanisms", "", "user", u.list},
		action{"set-password", "create a user, or change a password", "user", "mechanism iterations", u.setPassword},
		action{"delete", "delete a user's credentials", "user", "mechanism yes", u.delete},
	)
	known := slices.Sorted(maps.Keys(scramKeys()))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if len(u.mechanisms) == 0 {
			u.mechanisms = known
		}
		if slices.ContainsFunc(u.mechanisms, func(name string) bool { return !slices.Contains(known, name) }) {
			return errors.New("--mechanism is SCRAM-SHA-256 or SCRAM-SHA-512; the users of PLAIN are in the nodes' sasl.jaas.config")
		}
		if f.Changed("user") && u.user == "" {
			return errors.New("--user is empty")
		}
		return nil
	}
	completeWords(cmd, "mechanism", known...)
	return cmd
}

type scramCredential struct {
	User       string `json:"user"`
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

func (u *usersTool) credentials(ctx context.Context, cl *cluster) ([]scramCredential, error) {
	resp, err := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest().RequestWith(ctx, cl.anyBroker())
	if err = cmp.Or(err, refusal(deref(resp).ErrorCode, deref(resp).ErrorMessage)); err != nil {
		return nil, err
	}
	found := []scramCredential{}
	for _, result := range resp.Results {
		for _, info := range result.CredentialInfos {
			c := scramCredential{result.User, kadm.ScramMechanism(info.Mechanism).String(), info.Iterations}
			if (u.user == "" || u.user == c.User) && slices.Contains(u.mechanisms, c.Mechanism) {
				found = append(found, c)
			}
		}
	}
	if len(found) == 0 && u.user != "" {
		return nil, fmt.Errorf("user %s has no such credential: see `tidemark users --list`", u.user)
	}
	return found, nil
}

func (u *usersTool) list(ctx context.Context, cl *cluster) error {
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

func (u *usersTool) setPassword(ctx context.Context, cl *cluster) error {
	password, err := u.readPassword(ctx)
	if err != nil {
		return err
	}
	if password == "" {
		return errors.New("the password is empty: type it, or give it on standard input")
	}
	var set []scramCredential
	for _, mechanism := range u.mechanisms {
		if err := alterPassword(ctx, cl, u.user, mechanism, int32(u.iterations), password); err != nil {
			return err
		}
		set = append(set, scramCredential{u.user, mechanism, int32(u.iterations)})
	}
	u.result(set, func() { u.out.Printf("Set the password of %s for %s.\n", u.user, strings.Join(u.mechanisms, " and ")) })
	return nil
}

// readPassword takes the first line of standard input or, on a terminal, asks twice.
func (u *usersTool) readPassword(ctx context.Context) (string, error) {
	if !u.asks {
		line, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(u.Stdin).ReadString('\n') })
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return strings.TrimRight(line, "\r\n"), err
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

func (u *usersTool) delete(ctx context.Context, cl *cluster) error {
	found, err := u.credentials(ctx, cl)
	if err == nil {
		err = u.confirm(ctx, u.yes, "delete the credentials of "+u.user)
	}
	if err != nil {
		return err
	}
	for _, c := range found {
		if err := alterPassword(ctx, cl, c.User, c.Mechanism, 0, ""); err != nil {
			return err
		}
	}
	u.result(found, func() {
		u.out.Printf("Deleted %d credential(s) of %s. The user's ACLs and open connections remain.\n", len(found), u.user)
	})
	return nil
}
