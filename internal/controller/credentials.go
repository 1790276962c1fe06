package controller

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Kafka's bounds on a SCRAM credential's iterations.
const (
	minIterations = 4096
	maxIterations = 16384
)

// alterCredentials sets and deletes SCRAM credentials (KIP-554). It answers once for
// each user, and makes a user's changes only if all are valid.
func (d *decision) alterCredentials(req *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	var users []string
	changes := map[string][]metadata.Record{}
	errs := map[string]error{}
	add := func(r *metadata.CredentialRecord, err error) {
		if errs[r.User] != nil {
			return
		}
		earlier := changes[r.User]
		if earlier == nil {
			users = append(users, r.User)
		}
		// One request may set both mechanisms, or delete both, but no more.
		if slices.ContainsFunc(earlier, func(other metadata.Record) bool {
			o := other.(*metadata.CredentialRecord)
			return o.Mechanism == r.Mechanism || o.Removed != r.Removed
		}) {
			err = errcode.New(kerr.DuplicateResource, "A user credential cannot be altered twice in the same request")
		}
		if changes[r.User] = append(earlier, r); err != nil {
			errs[r.User] = err
		}
	}
	for _, deletion := range inSteps(d, req.Deletions) {
		err := checkCredentialName(deletion.Name, deletion.Mechanism)
		if err == nil && d.image().Credential(deletion.Name, deletion.Mechanism) == nil {
			err = d.unlessResent(errcode.New(kerr.ResourceNotFound, "Attempt to delete a user credential that does not exist"))
		}
		add(&metadata.CredentialRecord{Credential: metadata.Credential{User: deletion.Name, Mechanism: deletion.Mechanism}, Removed: true}, err)
	}
	for _, upsertion := range inSteps(d, req.Upsertions) {
		add(d.upsertCredential(upsertion))
	}

	resp := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for _, user := range inSteps(d, users) {
		result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: user}
		if result.ErrorCode, result.ErrorMessage = errcode.Fields(errs[user]); errs[user] == nil {
			d.write(changes[user]...)
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func checkCredentialName(user string, mechanism int8) error {
	switch {
	case user == "":
		return errcode.New(kerr.UnacceptableCredential, "Username must not be empty")
	case len(user) > maxNameBytes:
		return errcode.New(kerr.UnacceptableCredential, "Username must not be longer than %d bytes", maxNameBytes)
	case mechanism != metadata.ScramSHA256 && mechanism != metadata.ScramSHA512:
		return errcode.New(kerr.UnsupportedSaslMechanism, "Unknown SCRAM mechanism")
	}
	return nil
}

// upsertCredential takes a salted password, or else the keys of an imported credential.
func (d *decision) upsertCredential(u kmsg.AlterUserSCRAMCredentialsRequestUpsertion) (*metadata.CredentialRecord, error) {
	r := &metadata.CredentialRecord{Credential: deriveCredential(u)}
	var keys []byte
	u.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == metadata.ImportedKeysTag {
			keys = slices.Clone(value)
		}
	})
	switch size := metadata.ScramKeySize(u.Mechanism); {
	case len(keys) == 0:
		return r, checkUpsertion(u, u.SaltedPassword)
	case d.image().Level() < metadata.Level2:
		return r, errcode.New(kerr.UnsupportedVersion, "Importing credentials needs cluster level 2: see `tidemark cluster-level`.")
	case len(keys) != 2*size:
		return r, errcode.New(kerr.UnacceptableCredential, "The imported keys do not have the mechanism's length")
	default:
		r.StoredKey, r.ServerKey = keys[:size], keys[size:]
		return r, checkUpsertion(u, keys)
	}
}

func checkUpsertion(u kmsg.AlterUserSCRAMCredentialsRequestUpsertion, secret []byte) error {
	if err := checkCredentialName(u.Name, u.Mechanism); err != nil {
		return err
	}
	switch {
	case u.Iterations < minIterations:
		return errcode.New(kerr.UnacceptableCredential, "Too few iterations")
	case u.Iterations > maxIterations:
		return errcode.New(kerr.UnacceptableCredential, "Too many iterations")
	case len(u.Salt) == 0 || len(u.Salt) > maxNameBytes || len(secret) == 0:
		return errcode.New(kerr.UnacceptableCredential, "The salt must have 1 to %d bytes, and the salted password must not be empty", maxNameBytes)
	}
	return nil
}

// deriveCredential computes the keys of RFC 5802, section 3. The salted
// password, which would be enough to log in, is not kept.
func deriveCredential(u kmsg.AlterUserSCRAMCredentialsRequestUpsertion) metadata.Credential {
	newHash := sha256.New
	if u.Mechanism == metadata.ScramSHA512 {
		newHash = sha512.New
	}
	key := func(name string) []byte {
		mac := hmac.New(newHash, u.SaltedPassword)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored := newHash()
	stored.Write(key("Client Key"))
	return metadata.Credential{
		User: u.Name, Mechanism: u.Mechanism, Iterations: u.Iterations,
		Salt: slices.Clone(u.Salt), StoredKey: stored.Sum(nil), ServerKey: key("Server Key"),
	}
}
