//go:build browser

package browser

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// startShop starts a secured cluster. Its owner may do anything to topics and groups named shop-*,
// its clerk may only read those topics and describe those groups, and neither has a right on the cluster.
func startShop(t *testing.T) (site, map[string]string) {
	ca := authtest.NewAuthority(t)
	security, err := auth.NewClient(auth.Properties{Values: ca.Client(auth.ScramSHA512, "node")})
	testkit.Check(t, err)
	s := startSite(t, ca.Secured(t, "owner", "clerk"), kgo.DialTLSConfig(security.TLS("127.0.0.1")), kgo.SASL(security.SASL))
	for _, acls := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics("shop-").Groups("shop-").Operations(kadm.OpAll).Allow("User:owner"),
		kadm.NewACLs().Topics("shop-").Operations(kadm.OpRead).Allow("User:clerk"),
		kadm.NewACLs().Groups("shop-").Operations(kadm.OpDescribe).Allow("User:clerk"),
		kadm.NewACLs().Topics("payroll").Operations(kadm.OpDescribe).Allow("User:owner"),
	} {
		_, err = s.admin.CreateACLs(s.ctx, acls.ResourcePatternType(kadm.ACLPatternPrefixed))
		testkit.Check(t, err)
	}
	testkit.CreateTopic(t, s.admin, "payroll", 1, 3)
	testkit.CreateTopic(t, s.admin, "shop-stock", 1, 3)
	s.commit("shop-till", "shop-stock", 0, 0)
	return s, ca.Client(auth.ScramSHA512, "owner")
}

// preview types into fields, given as names and texts, asks for the preview, and returns its command.
func (b browser) preview(fields ...string) string {
	b.t.Helper()
	for i := 0; i < len(fields); i += 2 {
		b.do(chromedp.Focus("form.action [name="+fields[i]+"]"), chromedp.KeyEvent(fields[i+1]))
	}
	b.press("form.action button")
	b.await("document.activeElement.id", "preview")
	return b.eval("document.querySelector('.command').innerText")
}

// confirm goes from the preview to its button with Tab.
func (b browser) confirm(wanted ...string) {
	b.t.Helper()
	b.await("document.documentElement.scrollWidth <= innerWidth", "true")
	b.do(chromedp.KeyEvent("\t\r"))
	b.await("document.activeElement.id", "done")
	b.see(wanted...)
}

func TestActions(t *testing.T) {
	s, ownersFile := startShop(t)
	b := openBrowser(t, s.console+"/healthz")
	b.logIn(s.console, "owner")
	var commands []string
	b.atEachWidth("each has a preview", func(b browser) {
		commands = takeEachAction(b, s, "shop-"+b.eval("innerWidth"))
	})
	if t.Failed() {
		return
	}
	// The commands, run for another topic and group, leave what the console left.
	runCommands(s, ownersFile, strings.ReplaceAll(strings.Join(commands, "\n"), "shop-390", "shop-shell"))
	b.visit("topic?topic=shop-shell", "123456789", "compact,delete")
	b.lacks("segment.ms")
	b.visit("record?topic=shop-shell&partition=1&offset=0", "it's", hostile, "source")
	b.visit("group?group=shop-shell")
	b.await(cells(0, 3), "shop-shell-0|0,shop-shell-1|1")
}

func takeEachAction(b browser, s site, name string) (commands []string) {
	b.visit("topics", "shop-stock")
	b.press("a[href$='do=create-topic']")
	commands = append(commands, b.preview("name", name, "partitions", "2", "settings", "segment.ms=7777777"))
	if topics, err := s.admin.ListTopics(s.ctx); err != nil || topics.Has(name) {
		b.t.Fatalf("a preview made the topic, or: %v", err)
	}
	b.confirm("was created")
	b.press("#done a")
	b.see("7777777")

	b.press("a[href*='do=change-settings']")
	commands = append(commands, b.preview("settings", "retention.ms=123456789\rcleanup.policy=compact,delete", "remove", "segment.ms"))
	b.see("604800000", "deleted for good")
	b.shoot("change-settings")
	b.confirm("were changed")
	b.visit("topic?topic="+name, "123456789", "compact,delete")

	b.press("a[href*='do=write-record']")
	commands = append(commands, b.preview("key", "it's", "partition", "1", "value", hostile, "headers", "source=a b"))
	b.see("earlier records with this key will be deleted")
	b.confirm(name + "-1, at offset 0")
	b.press("#done a")
	b.see("it's", hostile, "a b")

	s.commit(name, name, 1, 0)
	b.visit("group?group="+name, name+"-1")
	b.press("a[href*='do=reset-offsets']")
	commands = append(commands, b.preview("topic", name, "to", "The e"))
	b.await(cells(0, 1, 2, 3), name+"-0|No commit|0|–,"+name+"-1|0|1|skips 1")
	b.shoot("reset-offsets")
	s.write(&kgo.Record{Topic: name, Partition: 1, Key: []byte("later")}) // The reset goes where the preview said.
	b.confirm("were reset")
	b.press("#done a")
	b.await(cells(0, 3), name+"-0|0,"+name+"-1|1")
	return commands
}

func runCommands(s site, properties map[string]string, script string) {
	binary, err := testkit.Binary(testkit.Context(s.t))
	testkit.Check(s.t, err)
	var text strings.Builder
	for key, value := range properties {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	file := filepath.Join(s.t.TempDir(), "owner.properties")
	testkit.Check(s.t, os.WriteFile(file, []byte(text.String()), 0o600))
	shell := testkit.Command(testkit.Context(s.t), "sh", "-ec", `tidemark() { "$BINARY" "$@"; }`+"\n"+script)
	// With one broker to start from, each command sees what the last one did.
	shell.Env = append(os.Environ(), "BINARY="+binary, "TIDEMARK_COMMAND_CONFIG="+file, "TIDEMARK_BOOTSTRAP_SERVER="+s.Addrs()[0])
	testkit.Run(s.t, shell).OK(s.t)
}

// post confirms an action with no page, and returns the status and the body.
func (s site) post(user, query, fields string, headers ...string) string {
	s.t.Helper()
	body := `{"confirmed": true, "fields": {` + fields + `}, "offsets": [{"topic": "payroll", "partition": 0, "new": "0"}]}`
	req, err := http.NewRequestWithContext(s.ctx, http.MethodPost, s.console+"/api/action?"+query, strings.NewReader(body))
	testkit.Check(s.t, err)
	if req.Header.Set("Content-Type", "application/json"); user != "" {
		req.SetBasicAuth(user, authtest.Password(user))
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	testkit.Check(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	testkit.Check(s.t, err)
	return fmt.Sprint(resp.StatusCode, " ", string(text))
}

func (s site) refuses(got, status, reason string) {
	s.t.Helper()
	if !strings.HasPrefix(got, status) || !strings.Contains(got, reason) {
		s.t.Errorf("want %s and %q, got %s", status, reason, got)
	}
}

func TestAUserWithFewRights(t *testing.T) {
	s, _ := startShop(t)
	b := openBrowser(t, s.console+"/healthz")
	// The browser keeps this login, as it does one that is typed.
	signIn := func(b browser) {
		login := url.UserPassword("clerk", authtest.Password("clerk"))
		b.do(chromedp.Navigate(strings.Replace(s.console, "//", "//"+login.String()+"@", 1)+"/icon.svg"), chromedp.Navigate(s.console))
		b.see("by clerk")
	}
	signIn(b)
	b.atEachWidth("lands on the topics, is offered nothing, and signs out", func(b browser) {
		b.do(chromedp.Navigate(s.console))
		b.see("shop-stock", "by clerk")
		b.lacks("lacks the right", "Timeline", "Create a topic", "payroll")
		b.shoot("few-rights")
		b.visit("topic?topic=shop-stock", "Browse records")
		b.lacks("Write a record", "Change settings")
		b.visit("group?group=shop-till", "shop-stock-0")
		b.lacks("Reset offsets")
		b.press("#sign-out")
		b.see("You have signed out")
		b.lacks("shop-")
		b.eval("fetch('api/topics', {signal: AbortSignal.timeout(1000)}).then((r) => { window.after = r.status === 401 }, () => { window.after = true })")
		b.await("window.after", "true") // It is refused, or the browser waits for a password.
		signIn(b)
	})

	const create, name = "do=create-topic", `"name": "shop-new"`
	s.refuses(s.post("", create, name), "401", "Log in")
	s.refuses(s.post("clerk", create, name), "403", "Create any topic")
	s.refuses(s.post("clerk", "do=write-record&topic=shop-stock", ""), "403", "WRITE")
	s.refuses(s.post("clerk", "do=change-settings&topic=shop-stock", `"settings": "retention.ms=1"`), "403", "ALTER_CONFIGS")
	s.refuses(s.post("clerk", "do=reset-offsets&group=shop-till", `"to": "to-latest"`), "403", "READ on Group:shop-till")
	s.refuses(s.post("owner", "do=reset-offsets&group=shop-till", `"to": "to-latest"`), "403", "READ on Topic:payroll")
	s.refuses(s.post("owner", create, `"name": "other"`), "403", "CREATE on Topic:other")
	s.refuses(s.post("owner", create, name+`, "settings": "`+config.RestoreKey+`=payroll"`), "403", "ALTER on Cluster")
	s.refuses(s.post("owner", "do=change-settings&topic=shop-stock", `"settings": "`+config.RestoreKey+`=payroll"`), "403", "ALTER on Cluster")
	s.refuses(s.post("node", "do=write-record&topic=__consumer_offsets", ""), "403", "the cluster itself depends on")
	s.refuses(s.post("owner", create, name+`, "copies": "99999"`), "400", "whole number")
	s.refuses(s.post("owner", create, `"name": "shop-stock"`), "409", "exists already")
	s.refuses(s.post("owner", create, name, "Sec-Fetch-Site", "cross-site"), "403", "Other sites")
	s.refuses(s.post("owner", create, name, "Origin", "http://shop.example"), "403", "origin")
	s.refuses(s.post("owner", create, name, "Content-Type", "text/plain"), "415", "application/json")
	if topics, err := s.admin.ListTopics(s.ctx); err != nil || len(topics) != 2 {
		t.Errorf("the topics are %v: %v", topics.Names(), err)
	}
}

func TestNothingIsChangedWithoutALogin(t *testing.T) {
	s := startSite(t, nil)
	s.refuses(s.post("", "do=create-topic", `"name": "orders"`), "403", "nothing without a login")
}
