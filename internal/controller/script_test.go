package controller

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// TestScripts runs the stories in testdata. Each "run" block holds one command a
// line, and is followed by the errors, notes and changed partitions of each. A
// "quietly" block prints only errors. Use -rewrite to refresh the output.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var s script
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.out.Reset()
			for line := range strings.Lines(d.Input) {
				s.run(t, strings.TrimSpace(line), d.Cmd == "quietly")
			}
			return s.out.String()
		})
	})
}

type script struct {
	*cluster
	out     strings.Builder
	args    []string
	options map[string]string
}

func (s *script) run(t *testing.T, line string, quiet bool) {
	s.args, s.options = nil, map[string]string{}
	for _, word := range strings.Fields(line) {
		if key, value, ok := strings.Cut(word, "="); ok {
			s.options[key] = value
		} else {
			s.args = append(s.args, word)
		}
	}
	if s.args[0] == "cluster" {
		s.cluster = newCluster(t, s.options)
		return
	}
	if !quiet {
		fmt.Fprintln(&s.out, ">", line)
	}
	before := s.image
	s.notes = nil
	s.command()
	checkRules(t, before, s.image)
	if quiet {
		return
	}
	for _, note := range s.notes {
		fmt.Fprintf(&s.out, "  %s %s: %s\n", note.Level, note.Kind, note.Message)
	}
	for _, partitionChange := range metadata.Diff(before, s.image).Partitions {
		p := partitionChange.New
		fmt.Fprintf(&s.out, "  %s-%d leader=%d epochs=%d/%d replicas=%s isr=%s", partitionChange.Topic.Name, partitionChange.Index, p.Leader, p.LeaderEpoch, p.PartitionEpoch, list(p.Replicas), list(p.ISR))
		for i, ids := range [][]int32{p.ELR, p.LastKnownELR, p.Adding, p.Removing, p.Offline} {
			if len(ids) > 0 {
				fmt.Fprintf(&s.out, " %s=%s", []string{"elr", "crashed", "adding", "removing", "offline"}[i], list(ids))
			}
		}
		if len(p.Missing) > 0 {
			fmt.Fprintf(&s.out, " missing=%s", list(missingBrokers(p)))
		}
		if p.Recovering {
			fmt.Fprintf(&s.out, " recovering since=%d", p.LossEpoch)
		}
		fmt.Fprintln(&s.out)
	}
}

func (s *script) command() {
	switch name := s.args[0]; name {
	case "start", "register": // IDS [clean|killed|wiped] [dirs=IDS] [since=EPOCH] [rack=R] [stated settings]
		for _, id := range s.ids(s.args[1]) {
			if s.send(s.register(id)) && name == "start" {
				s.send(Unfence{id, s.epoch(id)})
			}
		}
	case "unfence", "fence", "shutdown":
		for _, id := range s.ids(s.args[1]) {
			epoch := s.option("epoch", s.epoch(id))
			s.send(map[string]Event{"unfence": Unfence{id, epoch}, "fence": Fence{id, epoch, "it died"}, "shutdown": Shutdown{id, epoch}}[name])
		}
	case "take-over":
		s.takeOver()
	case "wait":
		duration, err := time.ParseDuration(s.args[1])
		if err != nil {
			s.Fatal(err)
		}
		s.now = s.now.Add(duration)
		s.send(Tick{})
	case "report": // PARTITION BROKER epoch= end= hw= in=
		id, broker := s.partition(), s.ids(s.args[2])[0]
		epoch := s.option("partition-epoch", int64(s.image.Partition(id).PartitionEpoch))
		s.send(LogReports{broker, s.epoch(broker), []LogReport{{id, int32(epoch), int32(s.option("epoch", 0)), s.option("end", 0), s.option("hw", 0), s.options["in"]}}})
	case string(HandOver), string(Damaged), string(Offline), string(Online): // PARTITION BROKER
		id, broker := s.partition(), s.ids(s.args[2])[0]
		epoch := s.option("leader-epoch", int64(s.image.Partition(id).LeaderEpoch))
		s.send(ReplicaTrouble{broker, s.epoch(broker), Trouble(name), "a test", []TroubledReplica{{id, int32(epoch)}}})
	default:
		s.printErrors(reflect.ValueOf(s.admin(s.request())))
	}
}

func (s *script) register(id int32) Register {
	e := s.registration(id)
	switch s.args[len(s.args)-1] {
	case "clean":
		e.CleanEpoch = s.epoch(id)
	case "wiped":
		e.Directories = map[string]string{"/data": fmt.Sprint("disk", s.incarnations)}
	case "killed":
		e.Intact = map[string]Intact{}
	}
	if dirs, ok := s.options["dirs"]; ok {
		e.Directories = map[string]string{}
		for i, dir := range strings.Split(dirs, ",") {
			e.Directories[fmt.Sprint("/data", i)] = dir
		}
	}
	for _, dir := range e.Directories {
		if e.Intact != nil {
			e.Intact[dir] = Intact{BrokerEpoch: s.option("since", s.epoch(id))}
		}
	}
	e.Rack, e.ClusterID, e.Stated = s.options["rack"], s.options["cluster"], s.options
	e.MaxLevel = int16(s.option("level", int64(metadata.MaxLevel)))
	return e
}

func (s *script) request() kmsg.Request {
	switch s.args[0] {
	case "create": // NAME [ASSIGNMENT...] [partitions=] [factor=] [settings]
		t := kmsg.CreateTopicsRequestTopic{Topic: s.args[1], NumPartitions: int32(s.option("partitions", -1)), ReplicationFactor: int16(s.option("factor", -1))}
		for i, ids := range s.args[2:] {
			t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: s.ids(ids)})
		}
		for key, value := range s.options {
			if strings.Contains(key, ".") {
				t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
			}
		}
		return &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{t}, ValidateOnly: s.options["dry"] != ""}
	case "grow": // NAME COUNT [ASSIGNMENT...]
		t := kmsg.CreatePartitionsRequestTopic{Topic: s.args[1], Count: s.ids(s.args[2])[0]}
		for _, ids := range s.args[3:] {
			t.Assignment = append(t.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: s.ids(ids)})
		}
		return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{t}}
	case "delete": // NAME...
		req := new(kmsg.DeleteTopicsRequest)
		for _, name := range s.args[1:] {
			req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
		}
		return req
	case "isr": // PARTITION IDS [overrides of what the leader would send]
		req := s.proposal(s.partition(), s.ids(s.args[2]))
		p := &req.Topics[0].Partitions[0]
		req.BrokerID = int32(s.option("from", int64(req.BrokerID)))
		req.BrokerEpoch = s.option("broker-epoch", s.epoch(req.BrokerID))
		p.LeaderEpoch = int32(s.option("leader-epoch", int64(p.LeaderEpoch)))
		p.PartitionEpoch = int32(s.option("partition-epoch", int64(p.PartitionEpoch)))
		p.LeaderRecoveryState = int8(s.option("recovering", 0))
		last := &p.NewEpochISR[len(p.NewEpochISR)-1]
		last.BrokerEpoch = s.option("joiner-epoch", last.BrokerEpoch)
		return req
	case "preferred", "unclean": // [PARTITION]
		req := &kmsg.ElectLeadersRequest{ElectionType: map[string]int8{"unclean": 1}[s.args[0]]}
		if len(s.args) > 1 {
			topic, index := s.named()
			req.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{index}}}
		}
		return req
	case "move": // PARTITION IDS
		topic, index := s.named()
		req := reassignment(topic, index, s.ids(s.args[2]))
		req.AllowReplicationFactorChange = s.options["same-factor"] == ""
		return req
	case "cancel":
		topic, index := s.named()
		return reassignment(topic, index, nil)
	case "set": // topic NAME | broker [ID], then KEY=VALUE
		r := metadata.Resource{Type: kmsg.ConfigResourceTypeBroker, Name: strings.Join(s.args[2:], "")}
		if s.args[1] == "topic" {
			r.Type = kmsg.ConfigResourceTypeTopic
		}
		for key, value := range s.options {
			return setting(r, key, value)
		}
	case "unregister":
		return &kmsg.UnregisterBrokerRequest{BrokerID: s.ids(s.args[1])[0]}
	case "feature": // NAME LEVEL [type=]
		return &kmsg.UpdateFeaturesRequest{FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
			{Feature: s.args[1], MaxVersionLevel: int16(s.ids(s.args[2])[0]), UpgradeType: int8(s.option("type", 1))},
		}}
	}
	s.Fatalf("unknown command %v", s.args)
	return nil
}

func (s *script) send(e Event) bool {
	err := s.handle(e).Err
	s.printError(errcode.Fields(err))
	return err == nil
}

func (s *script) printError(code int16, message *string) {
	if code != 0 && message != nil {
		fmt.Fprintf(&s.out, "  %s: %s\n", kerr.TypedErrorForCode(code).Message, errcode.FromReply(code, message))
	} else if code != 0 {
		fmt.Fprintf(&s.out, "  %s\n", kerr.TypedErrorForCode(code).Message)
	}
}

// printErrors prints the error codes at every level of a response.
func (s *script) printErrors(v reflect.Value) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			s.printErrors(v.Index(i))
		}
	case reflect.Struct:
		var message *string
		if field := v.FieldByName("ErrorMessage"); field.IsValid() {
			message = field.Interface().(*string)
		}
		if code := v.FieldByName("ErrorCode"); code.IsValid() {
			s.printError(int16(code.Int()), message)
		}
		for i := range v.NumField() {
			s.printErrors(v.Field(i))
		}
	}
}

func (s *script) ids(text string) (ids []int32) {
	for field := range strings.SplitSeq(text, ",") {
		id, err := strconv.Atoi(field)
		if err != nil {
			s.Fatal(err)
		}
		ids = append(ids, int32(id))
	}
	return ids
}

func (s *script) option(key string, otherwise int64) int64 {
	if text, ok := s.options[key]; ok {
		return int64(s.ids(text)[0])
	}
	return otherwise
}

func (s *script) named() (topic string, index int32) {
	topic, number, _ := strings.Cut(s.args[1], "-")
	return topic, s.ids(number)[0]
}

func (s *script) partition() metadata.PartitionID {
	topic, index := s.named()
	return metadata.PartitionID{TopicID: s.image.Topic(topic).ID, Index: index}
}
