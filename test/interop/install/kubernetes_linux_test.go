//go:build dist

package install

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// object holds the fields of a Service or a StatefulSet that decide how a node runs.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		ClusterIP   string `yaml:"clusterIP"`
		ServiceName string `yaml:"serviceName"`
		Replicas    int
		Ordinals    struct{ Start int }
		Template    struct{ Spec pod }
	}
}

type pod struct {
	Security struct {
		User    int `yaml:"runAsUser"`
		FSGroup int `yaml:"fsGroup"`
	} `yaml:"securityContext"`
	Volumes []struct {
		Name   string
		Secret struct {
			Mode int `yaml:"defaultMode"`
		}
	}
	Containers []struct {
		Args []string
		Env  []struct {
			Name, Value string
			From        struct {
				Field struct {
					Path string `yaml:"fieldPath"`
				} `yaml:"fieldRef"`
			} `yaml:"valueFrom"`
		}
		Ports []struct {
			Name string
			Port int `yaml:"containerPort"`
		}
		Startup   probe `yaml:"startupProbe"`
		Liveness  probe `yaml:"livenessProbe"`
		Readiness probe `yaml:"readinessProbe"`
		Security  struct {
			ReadOnly bool `yaml:"readOnlyRootFilesystem"`
		} `yaml:"securityContext"`
		Mounts []struct {
			Name    string
			Path    string `yaml:"mountPath"`
			SubPath string `yaml:"subPathExpr"`
		} `yaml:"volumeMounts"`
	}
}

type probe struct {
	Get struct{ Path, Port, Scheme string } `yaml:"httpGet"`
}

const namespace = "default"

// readManifest returns the StatefulSet, and the names of the Service in front of it.
func (s *site) readManifest() (set object, names []string) {
	for objects := yaml.NewDecoder(strings.NewReader(read(s.t, checkout(s.t, "deploy", "kubernetes.yaml")))); ; {
		var o object
		err := objects.Decode(&o)
		if errors.Is(err, io.EOF) {
			return set, names
		}
		testkit.Check(s.t, err)
		if name := o.Metadata.Name; o.Kind == "StatefulSet" {
			set = o
		} else if o.Kind == "Service" && o.Spec.ClusterIP != "None" {
			names = []string{name + "." + namespace + ".svc", name + "." + namespace + ".svc.cluster.local", name + "." + namespace, name}
		}
	}
}

// describePod does a kubelet's part. The Secret is the directory that `tidemark init` wrote.
func (s *site) describePod(set object, index int, secret string) *container {
	p := set.Spec.Template.Spec
	spec, name := p.Containers[0], fmt.Sprint(set.Metadata.Name, "-", index)
	c := &container{
		names: []string{name, name + "." + set.Spec.ServiceName + "." + namespace + ".svc"}, image: s.Image,
		user: fmt.Sprint(p.Security.User, ":", p.Security.FSGroup), readOnly: spec.Security.ReadOnly, args: spec.Args, mounts: map[string]mount{},
	}
	c.image.Volumes = nil
	fields := map[string]string{"metadata.namespace": namespace, "metadata.labels['apps.kubernetes.io/pod-index']": fmt.Sprint(index)}
	var known []string
	for _, v := range spec.Env {
		value := strings.NewReplacer(known...).Replace(v.Value) + fields[v.From.Field.Path]
		known, c.env = append(known, "$("+v.Name+")", value), append(c.env, v.Name+"="+value)
	}
	owner := fmt.Sprint("0:", p.Security.FSGroup)
	for _, m := range spec.Mounts {
		if m.Name == p.Volumes[0].Name {
			file := s.path(secret, strings.NewReplacer(known...).Replace(m.SubPath))
			c.mounts[m.Path] = mount{s.install(file, name+"-secret", owner, fmt.Sprintf("%o", p.Volumes[0].Secret.Mode)), true}
			continue
		}
		// A claim is a new file system, which belongs to root and to fsGroup.
		claim := s.path(m.Name + "-" + name)
		run(s.t, s.Dir, "install", "-d", "-g", fmt.Sprint(p.Security.FSGroup), "-m", "2775", claim, claim+"/lost+found")
		c.mounts[m.Path] = mount{source: claim}
	}
	return c
}

func testKubernetes(s *site) {
	const secret = "kubernetes-cluster"
	s.followManual("Kubernetes")
	set, serviceNames := s.readManifest()
	for i := range set.Spec.Replicas {
		c := s.describePod(set, set.Spec.Ordinals.Start+i, secret)
		if i == 1 {
			c.names = append(c.names, serviceNames...)
		}
		s.add(c)
	}
	s.client = []string{"--command-config", s.path(secret, "admin.properties")}
	s.replaceEachNode()
	s.client = append(s.client, "--bootstrap-server", serviceNames[0]+":9092")
	s.readBack()
	s.wantLogin(serviceNames[0] + ":9092")

	spec, ports := set.Spec.Template.Spec.Containers[0], map[string]int{}
	for _, p := range spec.Ports {
		ports[p.Name] = p.Port
	}
	kubelet := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	for _, c := range s.containers {
		for _, p := range []probe{spec.Startup, spec.Liveness, spec.Readiness} {
			s.awaitPage(kubelet, s.get(fmt.Sprintf("%s://%s:%d%s", p.Get.Scheme, c.address(), ports[p.Get.Port], p.Get.Path)))
		}
		c.wantNoRemarks()
	}

	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM([]byte(read(s.t, s.path(secret, "ca.pem"))))
	browser := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority}}}
	password := regexp.MustCompile(`password="(\w+)"`).FindStringSubmatch(read(s.t, s.path(secret, "admin.properties")))[1]
	for _, name := range serviceNames {
		request := s.get(fmt.Sprintf("https://%s:%d/", name, ports["http"]))
		request.SetBasicAuth("admin", password)
		s.awaitPage(browser, request)
	}
}
