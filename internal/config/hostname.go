package config

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"time"
)

const lookupTimeout = 5 * time.Second

// resolver is what canonicalName needs of a net.Resolver.
type resolver interface {
	LookupHost(ctx context.Context, host string) ([]string, error)
	LookupAddr(ctx context.Context, address string) ([]string, error)
}

// machineName returns the host that a listener advertises if it names none.
func machineName() (string, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	return canonicalName(ctx, net.DefaultResolver, host), nil
}

// canonicalName is Java's getCanonicalHostName, which Kafka advertises: the name of the
// host's address, if that name leads back to it. Where Java would give a bare address
// or localhost, this keeps the host's own name.
func canonicalName(ctx context.Context, r resolver, host string) string {
	addresses, _ := r.LookupHost(ctx, host) // A failure leaves nothing to try, here and below.
	for _, v6 := range []bool{false, true} {
		for _, address := range addresses {
			if strings.Contains(address, ":") != v6 {
				continue // Java prefers IPv4.
			}
			names, _ := r.LookupAddr(ctx, address)
			if len(names) == 0 || strings.Contains(names[0], "localhost") {
				continue
			}
			name := strings.TrimSuffix(names[0], ".")
			if back, _ := r.LookupHost(ctx, name); slices.Contains(back, address) {
				return name
			}
		}
	}
	return host
}
