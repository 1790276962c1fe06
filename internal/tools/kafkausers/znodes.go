package kafkausers

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// FromZnodes returns the credentials, in order, in the children of Kafka's /config/users.
func FromZnodes(znodes map[string][]byte) (all []metadata.Credential, err error) {
	for name, data := range znodes {
		if len(data) == 0 { // It is only the parent of a client's quotas.
			continue
		}
		var document struct{ Config map[string]string }
		user, err := url.QueryUnescape(name)
		if err != nil || json.Unmarshal(data, &document) != nil {
			return nil, fmt.Errorf("/config/users/%s is not as Kafka writes it", name)
		}
		for key, mechanism := range map[string]int8{"SCRAM-SHA-256": metadata.ScramSHA256, "SCRAM-SHA-512": metadata.ScramSHA512} {
			if text, ok := document.Config[key]; ok {
				all = append(all, parseCredential(user, mechanism, text))
				if err := check(all[len(all)-1]); err != nil {
					return nil, err
				}
			}
		}
	}
	return sorted(all), nil
}

// parseCredential reads salt=…,stored_key=…,server_key=…,iterations=N. It leaves out what is malformed.
func parseCredential(user string, mechanism int8, text string) metadata.Credential {
	c := metadata.Credential{User: user, Mechanism: mechanism}
	fields := map[string]*[]byte{"salt": &c.Salt, "stored_key": &c.StoredKey, "server_key": &c.ServerKey}
	for pair := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(pair, "=")
		if decoded, err := base64.StdEncoding.DecodeString(value); err == nil && fields[key] != nil {
			*fields[key] = decoded
		} else if n, err := strconv.ParseInt(value, 10, 32); err == nil && key == "iterations" {
			c.Iterations = int32(n)
		}
	}
	return c
}
