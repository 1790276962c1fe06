package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// addresses returns where each node is. One that is only a controller is reached on its
// controller listener, which must accept the client's settings.
func addresses(view *cluster.View) map[int32]string {
	at := map[int32]string{}
	for _, c := range view.Controllers {
		at[c.ID] = c.Address
	}
	for _, b := range view.Brokers {
		if b.Address != "" || at[b.ID] == "" {
			at[b.ID] = b.Address
		}
	}
	return at
}

// Diagnose asks one node for what only an admin may see.
func (n Nodes) Diagnose(ctx context.Context, view *cluster.View, id int32, req status.DiagnoseRequest) (d status.Diagnosis, err error) {
	address, known := addresses(view)[id]
	if !known {
		return d, fmt.Errorf("the cluster has no node %d: see `tidemark status`", id)
	}
	switch d, err = n.diagnoseAt(ctx, address, req); {
	case errors.Is(err, io.EOF):
		err = errors.New("it closed the connection: it is of an earlier release, or its listener wants another login")
	case err == nil && d.ID != id:
		err = fmt.Errorf("node %d has its address", d.ID)
	case err == nil:
		return d, nil
	}
	return status.Diagnosis{}, fmt.Errorf("node %d: %w", id, err)
}

func (n Nodes) diagnoseAt(ctx context.Context, address string, req status.DiagnoseRequest) (d status.Diagnosis, err error) {
	if address == "" {
		return d, errors.New("it has no address on this listener")
	}
	dialing, stop := context.WithTimeout(ctx, statusTimeout)
	defer stop()
	conn, err := n.Dialer.Dial(dialing, address)
	if err != nil {
		return d, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, req.Duration+detailTimeout)
	defer cancel()
	err = wire.CallJSON(ctx, conn, apikey.Diagnose, req, &d)
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		err = errors.New("this takes the right to Alter the cluster: use --command-config to connect as a user who has it")
	}
	return d, err
}

// DiagnoseAll asks every node at once. It returns the answers and the failures, each by id.
func (n Nodes) DiagnoseAll(ctx context.Context, view *cluster.View, req status.DiagnoseRequest) (answers []status.Diagnosis, failures []error) {
	ids := slices.Sorted(maps.Keys(addresses(view)))
	all, errs := make([]status.Diagnosis, len(ids)), make([]error, len(ids))
	var wg sync.WaitGroup
	for i, id := range ids {
		wg.Go(func() { all[i], errs[i] = n.Diagnose(ctx, view, id, req) })
	}
	wg.Wait()
	for i, err := range errs {
		if err == nil {
			answers = append(answers, all[i])
		} else {
			failures = append(failures, err)
		}
	}
	return answers, failures
}
