package config

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// dataDirs returns the directories that the node writes to.
func (n *Node) dataDirs() (dirs []string) {
	if n.Broker {
		dirs = slices.Clone(n.LogDirs)
	}
	if n.Controller && len(n.ZooKeeper.Servers) == 0 && !slices.Contains(dirs, n.MetadataDir) {
		dirs = append(dirs, n.MetadataDir)
	}
	return dirs
}

// adoptFormat takes up what `kafka-storage format` was told. A node needs no such step,
// but scripts that were written for Kafka have one.
func (l *loader) adoptFormat() {
	for _, dir := range l.dataDirs() {
		l.adoptIdentity(filepath.Join(dir, "meta.properties"))
	}
	// Later releases of Kafka write everything to the second.
	for _, name := range []string{"bootstrap.checkpoint", "__cluster_metadata-0/00000000000000000000-0000000000.checkpoint"} {
		if l.Controller {
			l.adoptCheckpoint(filepath.Join(l.MetadataDir, name))
		}
	}
}

func (l *loader) adoptIdentity(path string) {
	settings, err := readSettings(path)
	if _, inaccessible := errors.AsType[*fs.PathError](err); inaccessible {
		return // If the directory has failed, the node says so when it opens it.
	}
	l.check(err)
	file := lastWins(settings)
	cluster, node := file["cluster.id"].value, file["node.id"].value
	switch {
	case cluster == "" || cluster == "unknown": // The latter is from a controller that waits to be added.
	case node != "" && node != fmt.Sprint(l.ID):
		l.check(fmt.Errorf("%s was formatted for node %s, but this is node %d: correct node.id or the directory, or remove that file", path, printable(node), l.ID))
	case l.ClusterID != "" && l.ClusterID != cluster:
		l.check(fmt.Errorf("%s was formatted for cluster %s, but the settings or another directory name cluster %s: correct the wrong one, or remove that file",
			path, printable(cluster), printable(l.ClusterID)))
	default:
		l.ClusterID = cluster
	}
}

func (l *loader) adoptCheckpoint(path string) {
	data, err := os.ReadFile(path)
	if err != nil {
		return // As in adoptIdentity.
	}
	voters, users, err := parseCheckpoint(data)
	if err != nil {
		l.check(fmt.Errorf("%s is damaged: remove it, and name any first voters in %s: %w", path, foundingKey, err))
	}
	if len(l.Quorum.Voters) == 0 {
		l.Quorum.FormattedVoters = voters
	}
	if len(users) > 0 {
		l.warnf("the SCRAM users that were given to kafka-storage are not read (%s): create them with `tidemark users set-password`, if you have not",
			printable(strings.Join(slices.Compact(users), ", ")))
	}
}

// parseCheckpoint returns the voters (KIP-853) and the SCRAM users (KIP-900) in a snapshot of Kafka's.
func parseCheckpoint(data []byte) (voters []Voter, users []string, err error) {
	const votersRecord, scramRecord = 6, 11
	for len(data) > 0 {
		var b batch.Batch
		if b, data, err = batch.Next(data); err == nil {
			err = b.CheckCRC()
		}
		if err != nil {
			return nil, nil, err
		}
		for record, err := range b.Records() {
			r := kbin.Reader{Src: record.Value}
			switch {
			case b.Control() && len(record.Key) == 4 && binary.BigEndian.Uint16(record.Key[2:]) == votersRecord:
				voters = readVoters(&r)
			case !b.Control() && r.Uvarint() == 1 && r.Uvarint() == scramRecord: // the frame's version, and the type
				r.Uvarint() // the record's version
				users = append(users, r.CompactString())
			}
			if err = errors.Join(err, r.Complete()); err != nil {
				return nil, nil, err
			}
		}
	}
	return voters, users, nil
}

func readVoters(r *kbin.Reader) (voters []Voter) {
	skipTags := func() {
		for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
			r.Uvarint()
			r.Span(int(r.Uvarint()))
		}
	}
	r.Int16() // the version
	for range r.CompactArrayLen() {
		v := Voter{ID: r.Int32()}
		r.Uuid() // Tidemark gives the directory an id of its own.
		for i := range r.CompactArrayLen() {
			_, host, port := r.CompactString(), r.CompactString(), r.Uint16()
			if skipTags(); i == 0 {
				v.Address = net.JoinHostPort(host, fmt.Sprint(port))
			}
		}
		r.Int32() // the range of kraft.version
		skipTags()
		skipTags()
		voters = append(voters, v)
	}
	return voters
}
