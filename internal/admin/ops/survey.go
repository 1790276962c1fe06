package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	// answerTimeout is how long a node may take to say that it is there.
	answerTimeout = 3 * time.Second
	// detailTimeout is how long one that is there may take to list what it holds.
	detailTimeout = 10 * time.Second
)

// Survey is what the nodes of a Tidemark cluster say of it. It rests on no
// controller: each node answers from memory, and silence is an answer too.
type Survey struct {
	ClusterID string `json:"clusterId"`
	ZooKeeper bool   `json:"zookeeper"`
	// Level is the cluster level, or 0 if no node that answered has joined the cluster.
	Level int16 `json:"level"`
	// Controller is the active one, or -1.
	Controller int32 `json:"controller"`
	// Controllers are the members of the quorum, by id.
	Controllers []Controller `json:"controllers"`
	// Brokers are all that are registered, by id.
	Brokers []*Broker `json:"brokers"`

	// Layout is nil if no node that answered has joined the cluster, and NoLayout says why.
	Layout   *Layout `json:"-"`
	NoLayout error   `json:"-"`

	weakWriters   []status.WeakWriter
	defaultMinISR int
	disagreements []status.Disagreement
	dialer        wire.Dialer
}

// Controller is a member of the quorum.
type Controller struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"` // not while it first catches up
	Missing bool   `json:"missing"`
	// Lag counts the changes of metadata that it lacks, or is -1 if that is not known.
	Lag int64 `json:"lag"`
	// MaxLevel is the highest cluster level that it knows, or 0 if it is missing.
	MaxLevel int16 `json:"maxLevel"`
}

// Broker is a registered broker.
type Broker struct {
	ID      int32       `json:"id"`
	Address string      `json:"address"`
	Rack    string      `json:"rack"`
	State   BrokerState `json:"state"`
	Version string      `json:"version"`
	// MaxLevel is the highest cluster level that it knows.
	MaxLevel int16 `json:"maxLevel"`
	// Leaders and Replicas count partitions.
	Leaders  int          `json:"leaders"`
	Replicas int          `json:"replicas"`
	Dirs     []status.Dir `json:"dirs"`
	// MissingLogs counts the offline partitions that wait for a directory that it had.
	MissingLogs int `json:"missingLogs"`
}

// BrokerState joins what the metadata says of a broker with whether it answered.
type BrokerState string

// The states of a broker.
const (
	Up       BrokerState = "up"
	Stopping BrokerState = "stopping"
	Fenced   BrokerState = "fenced" // it runs, but the controller does not hear it
	Silent   BrokerState = "silent" // it did not answer, and no controller has fenced it
	Down     BrokerState = "down"
)

func (s BrokerState) answers() bool { return s != Silent && s != Down }

// answer is what the node at an address said.
type answer struct {
	status.Node
	address string
}

// TakeSurvey asks the seeds who is in the cluster, and then asks every broker.
func TakeSurvey(ctx context.Context, dialer wire.Dialer, seeds []string) (*Survey, error) {
	s := &Survey{dialer: dialer}
	first, err := s.firstAnswer(ctx, seeds)
	if err != nil {
		return nil, err
	}
	answers := s.askBrokers(ctx, first)
	// A node that is cut off has an old view, and knows of no controller.
	best := slices.MaxFunc(answers, func(a, b answer) int {
		return cmp.Or(cmp.Compare(min(a.Quorum.Leader, 0), min(b.Quorum.Leader, 0)), cmp.Compare(len(a.Brokers), len(b.Brokers)),
			cmp.Compare(a.MaxLevel, b.MaxLevel), cmp.Compare(a.Level, b.Level))
	})
	s.ClusterID, s.ZooKeeper = best.ClusterID, best.ZooKeeper
	if best.ClusterID != "" {
		s.Level = max(best.Level, metadata.Level1)
	}
	s.defaultMinISR, s.disagreements = best.DefaultMinISR, best.Disagreements
	if !best.Broker {
		s.markMissing(ctx, best.Quorum.Controllers)
	}
	s.setQuorum(best.Quorum)
	s.setBrokers(best.Brokers, answers)
	if !best.Broker || slices.ContainsFunc(best.Brokers, func(b status.Broker) bool { return b.ID == best.ID && b.Address == "" }) {
		s.NoLayout = errors.New("only a controller's listener answered; give a broker's as the bootstrap server")
	} else if s.Layout, s.NoLayout = s.loadLayout(ctx, best); s.NoLayout == nil {
		s.countReplicas()
	}
	return s, ctx.Err()
}

func (s *Survey) ask(ctx context.Context, address string, req status.Request, limit time.Duration) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := s.dialer.Dial(ctx, address)
	if err != nil {
		return answer{}, err
	}
	defer conn.Close()
	node, err := status.Ask(ctx, conn, req)
	if node.Quorum == nil {
		node.Quorum = &status.Quorum{Leader: -1}
	}
	return answer{node, address}, err
}

// firstAnswer asks all the seeds at once. It takes the first that knows of
// brokers: one that has just started may know nothing yet.
func (s *Survey) firstAnswer(parent context.Context, seeds []string) (answer, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	answers, failures := make([]answer, len(seeds)), make(Unanswered, len(seeds))
	var wg sync.WaitGroup
	for i, seed := range seeds {
		wg.Go(func() {
			if answers[i], failures[i] = s.ask(ctx, seed, status.Request{Quorum: true}, answerTimeout); len(answers[i].Brokers) > 0 {
				cancel()
			}
		})
	}
	wg.Wait()
	best := -1
	for i, a := range answers {
		if failures[i] == nil && (best < 0 || len(a.Brokers) > len(answers[best].Brokers)) {
			best = i
		}
	}
	if best < 0 {
		return answer{}, cmp.Or(parent.Err(), error(failures))
	}
	return answers[best], nil
}

// askBrokers returns first, and the answers of the other brokers that it names.
func (s *Survey) askBrokers(ctx context.Context, first answer) []answer {
	answers := make([]answer, len(first.Brokers))
	var wg sync.WaitGroup
	for i, b := range first.Brokers {
		if b.ID == first.ID || b.Address == "" {
			continue
		}
		wg.Go(func() {
			// Another node may have taken over the address.
			if a, err := s.ask(ctx, b.Address, status.Request{Quorum: true}, answerTimeout); err == nil && a.ID == b.ID {
				answers[i] = a
			}
		})
	}
	wg.Wait()
	return append([]answer{first}, slices.DeleteFunc(answers, func(a answer) bool { return a.address == "" })...)
}

// markMissing asks the controllers themselves. A broker would have done that for us.
func (s *Survey) markMissing(ctx context.Context, controllers []status.Member) {
	var wg sync.WaitGroup
	for i := range controllers {
		wg.Go(func() {
			a, err := s.ask(ctx, controllers[i].Address, status.Request{}, answerTimeout)
			controllers[i].Missing, controllers[i].MaxLevel = err != nil, a.MaxLevel
		})
	}
	wg.Wait()
}

func (s *Survey) setQuorum(q *status.Quorum) {
	s.Controller, s.Controllers = q.Leader, []Controller{}
	for _, m := range q.Controllers {
		c := Controller{ID: m.ID, Address: m.Address, Voter: !m.Learner, Missing: m.Missing, Lag: -1}
		if !m.Missing {
			c.MaxLevel = max(m.MaxLevel, metadata.Level1)
		}
		if m.End >= 0 {
			c.Lag = max(q.Committed-m.End, 0)
		}
		s.Controllers = append(s.Controllers, c)
	}
	// For a moment after the loss of a majority, the rest still name their last leader.
	present, voters := s.votes()
	if leader := s.controller(s.Controller); leader != nil && leader.Missing || !s.ZooKeeper && present <= voters/2 {
		s.Controller = -1
	}
}

// votes counts the voters, and those that answer.
func (s *Survey) votes() (present, voters int) {
	for _, c := range s.Controllers {
		if c.Voter {
			if voters++; !c.Missing {
				present++
			}
		}
	}
	return present, voters
}

func (s *Survey) setBrokers(registered []status.Broker, answers []answer) {
	s.Brokers = []*Broker{}
	for _, r := range registered {
		b := &Broker{ID: r.ID, Address: r.Address, Rack: r.Rack, State: Up, MaxLevel: max(r.MaxLevel, metadata.Level1), Dirs: []status.Dir{}}
		b.MissingLogs = r.MissingLogs
		i := slices.IndexFunc(answers, func(a answer) bool { return a.ID == r.ID })
		switch {
		case i < 0 && r.Fenced:
			b.State = Down
		case i < 0 && r.Address != "": // Without our listener it cannot be asked.
			b.State = Silent
		case r.Fenced:
			b.State = Fenced
		case r.ShuttingDown:
			b.State = Stopping
		}
		if i >= 0 {
			b.Version, b.Dirs = answers[i].Version, append(b.Dirs, answers[i].Dirs...)
			s.weakWriters = append(s.weakWriters, answers[i].WeakWriters...)
		}
		s.Brokers = append(s.Brokers, b)
	}
}

func (s *Survey) loadLayout(ctx context.Context, from answer) (*Layout, error) {
	if len(from.Brokers) == 0 {
		return nil, errors.New("no node that answered has joined the cluster")
	}
	ctx, cancel := context.WithTimeout(ctx, detailTimeout)
	defer cancel()
	conn, err := s.dialer.Dial(ctx, from.address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	served, err := conn.Do(ctx, new(kmsg.ApiVersionsRequest))
	if err != nil {
		return nil, err
	}
	versions := kversion.FromApiVersionsResponse(served.(*kmsg.ApiVersionsResponse))
	c := &Client{Any: oneNode{conn, versions}, Timeout: detailTimeout, versions: versions} // A layout takes no other broker.
	l, err := c.LayoutWithMoves(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.LoadConfigs(ctx, l.Topics, minISRKey); err != nil {
		return nil, err
	}
	return l, c.LoadEligible(ctx, l, l.leaderless())
}

// oneNode sends requests on one connection, at the best version that both ends know.
type oneNode struct {
	conn     *wire.Client
	versions *kversion.Versions
}

func (n oneNode) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	served, _ := n.versions.LookupMaxKeyVersion(req.Key())
	req.SetVersion(min(served, req.MaxVersion()))
	return n.conn.Do(ctx, req)
}

func (s *Survey) countReplicas() {
	for _, p := range s.Layout.Partitions {
		for _, id := range p.Replicas {
			if b := s.Broker(id); b != nil {
				if b.Replicas++; id == p.Leader && s.serves(id) {
					b.Leaders++
				}
			}
		}
	}
}

// Broker returns a registered broker, or nil.
func (s *Survey) Broker(id int32) *Broker {
	if i, found := slices.BinarySearchFunc(s.Brokers, id, func(b *Broker, id int32) int { return cmp.Compare(b.ID, id) }); found {
		return s.Brokers[i]
	}
	return nil
}

func (s *Survey) controller(id int32) *Controller {
	if i := slices.IndexFunc(s.Controllers, func(c Controller) bool { return c.ID == id }); i >= 0 {
		return &s.Controllers[i]
	}
	return nil
}

// serves reports whether a broker's replicas can be counted on. Without a
// controller, the metadata goes on naming dead brokers as leaders and in sync.
func (s *Survey) serves(id int32) bool {
	b := s.Broker(id)
	return b != nil && (b.State == Up || b.State == Stopping)
}

// inSync returns those of the ISR that are there.
func (s *Survey) inSync(p *Partition) IDs {
	return slices.DeleteFunc(slices.Clone(p.ISR), func(id int32) bool { return !s.serves(id) })
}
