package config

import (
	"context"
	"testing"
)

type zone map[string][]string

func (z zone) LookupHost(_ context.Context, host string) ([]string, error) { return z[host], nil }
func (z zone) LookupAddr(_ context.Context, ip string) ([]string, error)   { return z[ip], nil }

func TestTheDefaultAdvertisedHostIsCanonical(t *testing.T) {
	const ip, full = "192.0.2.1", "kafka-0.kafka.example"
	for name, c := range map[string]struct {
		zone zone
		want string
	}{
		"a full name":             {zone{"kafka-0": {ip}, ip: {full + ".", "kafka-0"}, full: {ip}}, full},
		"IPv4 first":              {zone{"kafka-0": {"2001:db8::1", ip}, "2001:db8::1": {"six"}, "six": {"2001:db8::1"}, ip: {full}, full: {ip}}, full},
		"a name that leads away":  {zone{"kafka-0": {ip}, ip: {full}, full: {"192.0.2.2"}}, "kafka-0"},
		"an address with no name": {zone{"kafka-0": {ip}}, "kafka-0"},
		"an alias of localhost":   {zone{"kafka-0": {"127.0.0.1"}, "127.0.0.1": {"localhost"}, "localhost": {"127.0.0.1"}}, "kafka-0"},
		"no address":              {zone{}, "kafka-0"},
	} {
		if got := canonicalName(t.Context(), c.zone, "kafka-0"); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
