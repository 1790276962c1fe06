//go:build dist

package install

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// settings are one node's, by key.
type settings map[string]string

// No container engine or service manager is needed here: each file's settings are
// given to three plain processes, with only addresses and the data moved.
func TestTheSettingsInDeployMakeAClusterThatSurvivesAKill(t *testing.T) {
	for name, read := range map[string]func(*testing.T, int) settings{
		"compose.yaml": composeSettings, "kubernetes.yaml": podSettings, "server.properties": machineSettings,
	} {
		t.Run(name, func(t *testing.T) {
			moved := addresses{}
			c := testkit.Start(t, testkit.Options{Configure: func(n *testkit.Node) { moved.configure(t, n, read(t, int(n.ID-1))) }})
			for _, n := range c.Nodes {
				for _, probe := range []string{"/healthz", "/readyz"} {
					ctx := testkit.Context(t)
					testkit.Check(t, testkit.Await(ctx, func() error { return get(ctx, "http://"+n.Properties["tidemark.http.listen"]+probe) }))
				}
				if log := n.LogTail(1000); strings.Contains(log, "server.properties") {
					t.Errorf("a setting draws a remark:\n%s", log)
				}
			}
			outliveALeader(t, c)
		})
	}
}

func get(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return nil
}

// addresses maps a node's id and port to the loopback address that stands in.
type addresses map[string]string

// address matches an address in a setting. Its groups are the id in the host's
// name, if any, and the port.
var address = regexp.MustCompile(`(?:tidemark-(\d)[a-z.-]*|localhost|127\.0\.0\.1)?:(\d{4,5})\b`)

func (a addresses) configure(t *testing.T, n *testkit.Node, s settings) {
	n.Properties = s
	for key, value := range s {
		// Compose publishes each node's port 9092 as another port of the host.
		value = regexp.MustCompile(`localhost:909\d`).ReplaceAllString(value, ":9092")
		s[key] = address.ReplaceAllStringFunc(value, func(old string) string {
			match := address.FindStringSubmatch(old)
			name := cmp.Or(match[1], s["node.id"]) + ":" + match[2]
			if a[name] == "" {
				var err error
				a[name], err = n.Reserve()
				testkit.Check(t, err)
			}
			return a[name]
		})
	}
	n.Addr, s["log.dirs"] = a[s["node.id"]+":9092"], n.Data
}

func fromEnvironment(variables map[string]string) settings {
	s := settings{}
	for name, value := range variables {
		if key, ok := strings.CutPrefix(name, "KAFKA_"); ok {
			s[strings.ToLower(strings.ReplaceAll(key, "_", "."))] = value
		}
	}
	return s
}

func deployed(t *testing.T, name string) string {
	text, err := os.ReadFile(checkout(t, "deploy", name))
	testkit.Check(t, err)
	return string(text)
}

func composeSettings(t *testing.T, index int) settings {
	var file struct {
		Services map[string]struct{ Environment map[string]string }
	}
	testkit.Check(t, yaml.Unmarshal([]byte(deployed(t, "compose.yaml")), &file))
	return fromEnvironment(file.Services[fmt.Sprint("tidemark-", index+1)].Environment)
}

func podSettings(t *testing.T, index int) settings {
	var object struct {
		Spec struct {
			Template struct {
				Spec struct {
					Containers []struct {
						Env []struct{ Name, Value string }
					}
				}
			}
		}
	}
	objects := yaml.NewDecoder(strings.NewReader(deployed(t, "kubernetes.yaml")))
	for len(object.Spec.Template.Spec.Containers) == 0 {
		testkit.Check(t, objects.Decode(&object))
	}
	// These two come from fields of the pod.
	variables := map[string]string{"NAMESPACE": "default", "KAFKA_NODE_ID": strconv.Itoa(index)}
	for _, v := range object.Spec.Template.Spec.Containers[0].Env {
		for name, value := range variables {
			v.Value = strings.ReplaceAll(v.Value, "$("+name+")", value)
		}
		variables[v.Name] = cmp.Or(v.Value, variables[v.Name])
	}
	return fromEnvironment(variables)
}

func machineSettings(t *testing.T, index int) settings {
	s, id := settings{}, strconv.Itoa(index+1)
	for line := range strings.Lines(deployed(t, "server.properties")) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && line[0] != '#' {
			s[key] = value
		}
	}
	s["node.id"] = id
	s["advertised.listeners"] = strings.Replace(s["advertised.listeners"], "tidemark-1", "tidemark-"+id, 1)
	return s
}
