package schemas

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/serde"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// ResourcePrefix starts the name of the topic resource that holds a subject's
// ACLs. Kafka's protocol and tools have no resource type for subjects. No topic's
// name has a colon, so neither a topic nor a prefix of topics can cover a subject.
const ResourcePrefix = ":subject:"

// Access is what the cluster's ACLs let one user do.
type Access struct {
	Principal string
	Allows    func(op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) bool
}

// AccessOf returns the access of a user who has logged in.
func AccessOf(guard *auth.Guard, user *auth.Identity) Access {
	return Access{user.Principal, func(op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) bool {
		return guard.Allows(user, op, resource, name)
	}}
}

// Sees reports whether the user may read a subject's schemas and settings.
func (a Access) Sees(subject string) bool {
	return a.Allows(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, ResourcePrefix+subject)
}

func (a Access) require(op kmsg.ACLOperation, subject string) error {
	if a.Allows(op, kmsg.ACLResourceTypeTopic, ResourcePrefix+subject) {
		return nil
	}
	return registry.Errorf(registry.Forbidden, "%s lacks the right %s on the topic resource '%s%s'.", a.Principal, op, ResourcePrefix, subject)
}

// requireCluster guards what reaches beyond one subject.
func (a Access) requireCluster() error {
	if a.Allows(kmsg.ACLOperationAlterConfigs, kmsg.ACLResourceTypeCluster, "kafka-cluster") {
		return nil
	}
	return registry.Errorf(registry.Forbidden, "%s lacks the right ALTER_CONFIGS on the cluster.", a.Principal)
}

// Resolve follows an alias, and needs a right on both names.
func (a Access) Resolve(state *registry.State, op kmsg.ACLOperation, name string) (subject string, err error) {
	if err := a.require(op, name); err != nil {
		return "", err
	}
	subject = state.Resolve(name)
	return subject, a.require(op, subject)
}

// requireReferences keeps refusals from telling what is in another's schema.
func (a Access) requireReferences(subject string, c registry.Content) error {
	context, _ := registry.Split(subject)
	for _, r := range c.References {
		if err := a.require(kmsg.ACLOperationDescribe, registry.Qualify(context, r.Subject)); err != nil {
			return err
		}
	}
	return nil
}

// Find returns a version that has a schema, and that the user may see. A schema
// that the user may not see is reported as one that does not exist.
func (a Access) Find(state *registry.State, ref serde.Ref, subject string) (registry.Entry, error) {
	for e := range ref.In(state, subject) {
		if a.Sees(e.Subject) {
			return e, nil
		}
	}
	return registry.Entry{}, registry.Errorf(registry.SchemaNotFound, "The schema with %v was not found.", ref)
}
