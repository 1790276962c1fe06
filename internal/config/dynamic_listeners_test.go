package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func brokerWithListeners(t *testing.T, listeners string) *Node {
	t.Helper()
	n, _, err := FromMap(map[string]string{"log.dirs": "data", "listeners": listeners})
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestOnlyWithListenersChangesTheListeners(t *testing.T) {
	const one, two = "PLAINTEXT://a:1", "PLAINTEXT://a:1,SSL://a:2"
	n, changes := brokerWithListeners(t, one), map[string]string{"listeners": two}
	if got := n.WithDynamic(nil, changes).Listeners; !reflect.DeepEqual(got, n.Listeners) {
		t.Errorf("WithDynamic gives %v", got)
	}
	reloaded, _, needRestart := n.Reload(brokerWithListeners(t, two), nil)
	if !reflect.DeepEqual(reloaded.Listeners, n.Listeners) || !slices.Contains(needRestart, "listeners") {
		t.Errorf("Reload gives %v, and says that %v need a restart", reloaded.Listeners, needRestart)
	}
	next, err := n.WithListeners(changes)
	if err != nil || !reflect.DeepEqual(next.Listeners, brokerWithListeners(t, two).Listeners) || len(n.Listeners) != 1 {
		t.Errorf("WithListeners gives %v, %v", next, err)
	}
}

func TestListenerChangesThatAreRefused(t *testing.T) {
	n := brokerWithListeners(t, "PLAINTEXT://a:1")
	for line, want := range map[string]string{
		"listeners=":                                "at least one",
		"listeners=SSL://a:2":                       "only with a restart",
		"listeners=PLAINTEXT://a:1,NEW://a:2":       "add the listener NEW",
		"advertised.listeners=PLAINTEXT://b:1":      "only with a restart",
		"listener.name.ssl.ssl.keystore.location=x": "none of that name",
	} {
		name, value, _ := strings.Cut(line, "=")
		if _, err := n.WithListeners(map[string]string{name: value}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
