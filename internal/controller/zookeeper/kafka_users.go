package zookeeper

import (
	"context"
)

// KafkaUsers returns the znodes in which Apache Kafka keeps users' SCRAM credentials and
// quotas, by their names, which are URL-encoded. It writes nothing.
func (e Ensemble) KafkaUsers(ctx context.Context) (users map[string][]byte, err error) {
	const parent = "/config/users"
	err = e.withSession(ctx, func(s *session) error {
		names, err := s.children(s.ctx, parent)
		if err != nil {
			return err
		}
		znodes, err := inParallel(s.ctx, len(names), func(ctx context.Context, i int) (znode, error) { return s.get(ctx, parent+"/"+names[i]) })
		users = map[string][]byte{}
		for i, z := range znodes {
			users[names[i]] = z.data
		}
		return err
	})
	return users, err
}
