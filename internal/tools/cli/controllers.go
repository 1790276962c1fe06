package cli

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (a *app) controllersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "controllers",
		Short: "List, add and remove the voters of the controller quorum, or recover it",
		Long: `List, add and remove the voters of the controller quorum while the cluster runs.
To replace one, add the new controller first, then remove the old.`,
		Example: `  tidemark controllers
  tidemark controllers add 4@c4.example.com:9093
  tidemark controllers remove 1`,
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		view, err := conn.view(cmd.Context())
		if err != nil {
			return err
		}
		a.result(map[string]any{"controller": view.Controller, "controllers": view.Controllers}, func() { a.printControllers(view) })
		return nil
	}
	cmd.AddCommand(&cobra.Command{
		Use: "list", Short: "List the controllers, and how they stand", Example: "  tidemark controllers list", Args: noArgs, RunE: cmd.RunE,
	}, &cobra.Command{
		Use:   "add ID@HOST:PORT",
		Short: "Make a running controller a voter, or give a voter its new address",
		Long: `Make a controller a voter, once it has copied the metadata. Start it first, on an
empty directory and with controller.quorum.bootstrap.servers. The address is that
of its controller listener.

For a controller that is a voter already, this changes its address.`,
		Example: "  tidemark controllers add 4@c4.example.com:9093",
		Args:    needsArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.addController(cmd.Context(), conn, args[0]) },
	}, &cobra.Command{
		Use:     "remove ID",
		Short:   "Take a controller out of the quorum, unless that would cost the majority",
		Example: "  tidemark controllers remove 1",
		Args:    needsArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.removeController(cmd.Context(), conn, args[0]) },
	}, a.recoverCommand(), a.takeBackCommand())
	return cmd
}

// catchUpTimeout bounds a new controller's copying of the metadata.
const catchUpTimeout = time.Minute

func (a *app) addController(ctx context.Context, conn *connection, voter string) error {
	idText, address, _ := strings.Cut(voter, "@")
	host, portText, addressErr := net.SplitHostPort(address)
	id, idErr := strconv.ParseUint(idText, 10, 31)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if addressErr != nil || idErr != nil || portErr != nil || host == "" {
		return usagef("write the controller as ID@HOST:PORT, such as 4@c4.example.com:9093, not %q", voter)
	}
	cl, err := conn.open(ctx, kgo.RequestTimeoutOverhead(catchUpTimeout))
	if err != nil {
		return err
	}
	defer cl.Close()
	cl.Timeout = catchUpTimeout
	if err := cl.AddVoter(ctx, int32(id), host, uint16(port)); err != nil {
		return fmt.Errorf("add controller %d: %w", id, err)
	}
	a.result(map[string]any{"added": id}, func() { a.out.Printf("Controller %d is a voter.\n", id) })
	return nil
}

func (a *app) removeController(ctx context.Context, conn *connection, arg string) error {
	id, err := strconv.ParseUint(arg, 10, 31)
	if err != nil {
		return usagef("%q is not a controller's id: see `tidemark controllers`", arg)
	}
	cl, err := conn.open(ctx, kgo.RequestTimeoutOverhead(catchUpTimeout))
	if err != nil {
		return err
	}
	defer cl.Close()
	left, err := cl.RemoveVoter(ctx, int32(id))
	if err != nil {
		return fmt.Errorf("remove controller %d: %w", id, err)
	}
	a.result(map[string]any{"removed": id, "voters": left}, func() { a.out.Printf("Controller %d has left the quorum. The voters are %s.\n", id, left) })
	if len(left) < 3 {
		a.warn("with %s, the loss of one stops the quorum. It takes three to survive that.", english.Plural(len(left), "voter", ""))
	}
	return nil
}
