package cli

import (
	"net/http"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

const (
	itemSchema  = `{"type":"record","name":"Item","fields":[{"name":"sku","type":"string"}]}`
	orderSchema = `{"type":"record","name":"Order","fields":[{"name":"item","type":"Item"}]}`
)

func TestSchemas(t *testing.T) {
	t.Parallel()
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
	}})
	sh.run("schemas --json").prints("[]\n")
	utf16 := []byte{0xff, 0xfe}
	for _, char := range []byte(itemSchema + "\r\n") {
		utf16 = append(utf16, char, 0)
	}
	sh.run("schemas register item", sh.file("item.AVSC", string(utf16))).prints("It is version 1 of item, with id 1.\n")
	order := sh.file("order.avsc", orderSchema)
	sh.run("schemas register orders-value", order).exits(exitFailed, `the type "Item" is not defined`)
	sh.run("schemas register orders-value --reference Item=item@1", order).ok("id 2")
	sh.run("schemas register item", sh.file("item.txt", itemSchema)).exits(exitUsage, "--type")
	sh.run("schemas list ord").ok("orders-value", "AVRO").omits("item")
	sh.run("schemas show orders-value").ok(` "name": "Order",`)
	sh.piping(sh.run("schemas show --id 1").stdout).run("schemas register item - --type avro").ok("version 1")

	narrower := sh.file("item.avsc", `{"type":"record","name":"Item","fields":[{"name":"sku","type":"int"}]}`)
	sh.run("schemas check item", narrower).exits(exitNo, "sku: incompatible types")
	sh.run("schemas compatibility item none").prints("NONE\n")
	sh.run("schemas check item", narrower).ok("compatible")

	sh.run("schemas delete item --yes").exits(exitFailed, "refers to version 1")
	sh.run("schemas delete --yes", "").exits(exitUsage, "empty")
	sh.run("schemas delete orders-value --yes --version latest").exits(exitUsage, "number")
	sh.run("schemas delete orders-value --yes --version 1").ok("1 version")
	sh.run("schemas list --deleted").ok("deleted")
	sh.run("schemas delete orders-value --yes --permanent").ok("for good")
	sh.run("schemas show --id 2").exits(exitFailed, "not found")

	sh.run("acls --add --subject :.:item --subject * --allow-principal User:* --operation Read --json").ok(`":subject:item"`, `":subject:"`)
}

func TestATestClusterHasARegistry(t *testing.T) {
	t.Parallel()
	_, c := startCluster(t, tidemarktest.Config{Brokers: 1})
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, c.SchemaRegistryURLs()[0]+"/subjects", nil)
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	testkit.Check(t, err)
	if reply.Body.Close(); reply.StatusCode != http.StatusOK {
		t.Errorf("over HTTP: %s", reply.Status)
	}
}

func TestRecordsWithSchemas(t *testing.T) {
	t.Parallel()
	sh, c := startCluster(t, tidemarktest.Config{Brokers: 1})
	sh.run("schemas register orders-key", sh.file("key.avsc", `"string"`)).ok()
	sh.run("schemas register item", sh.file("item.proto", `syntax="proto3"; message Item { string sku = 1; }`)).ok()
	sh.run("schemas register orders-value --reference item.proto=item",
		sh.file("order.proto", `syntax="proto3"; import "item.proto"; message Other {} message Order { Item item = 1; }`)).ok()
	const produce = "produce --topic orders --key-separator | --key-subject orders-key --value-subject orders-value --value-message Order --reader-property null.marker=-"
	sh.piping(`"a"|{"item": {"sku": "x"}}`+"\n"+`"b"|-`+"\n\n \n"+`"c"|{"price":1}`).run(produce).exits(exitFailed, "line 5", `unknown field "price"`, "2 records acknowledged")

	// A Java long that looks like id 1 and a string, an unknown id, and data that does not fit.
	writer := testkit.Connect(t, c.Addrs(), testkit.Quick()...)
	testkit.Write(t, writer, "orders", "\x00\x00\x00\x00\x01\x04ab", "\x00\x00\x00\x00\x09a", "\x00\x00\x00\x00\x03\x7f")

	const consume = "consume --topic orders --from-beginning --max-messages "
	got := sh.run(consume + "5 --formatter-property print.key=true")
	got.prints(`"a"	{"item":{"sku":"x"}}` + "\n\"b\"\tnull\nnull\t\x00\x00\x00\x00\x01\x04ab\nnull\t\x00\x00\x00\x00\x09a\nnull\t\x00\x00\x00\x00\x03\x7f\n")
	if lacking(got.stderr, []string{"the value at offset 4 of orders-0: it does not fit"}) != "" {
		t.Error(got)
	}
	sh.run(consume + "1 --json").ok(`"key":{"json":"a"},"value":{"json":{"item":{"sku":"x"}}}`)
	sh.run(consume + "1 --key a --field item.sku=x").prints(`{"item":{"sku":"x"}}` + "\n")
	sh.run(consume + "1 --raw").prints("\x00\x00\x00\x00\x03\x02\x02\n\x03\n\x01x\n")
}

func TestSchemasWithoutARegistry(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, testkit.Options{Program: testkit.InProcess(), Nodes: 1})
	sh := shellAt(t, c.Addrs()...)
	sh.run("schemas").exits(exitFailed, "set tidemark.schema.registry.listen")
	sh.piping("\x00\x00\x00\x00\x01a").run("produce --topic t").ok()
	sh.run("consume --topic t --from-beginning --max-messages 1").prints("\x00\x00\x00\x00\x01a\n")
}

func TestMirrorMovesARegistry(t *testing.T) {
	t.Parallel()
	from, source := startCluster(t, tidemarktest.Config{Brokers: 1})
	to, target := startCluster(t, tidemarktest.Config{Brokers: 1})
	mirror := "mirror --from " + source.Addrs()[0] + " --to " + target.Addrs()[0]
	item, text := from.file("item.avsc", itemSchema), from.file("text.avsc", `"string"`)
	to.run("schemas --json").prints("[]\n") // Reading creates no topic that would be in the way.
	from.run("schemas register item", item).ok("id 1")
	from.run(mirror).ok()
	to.run("schemas register item", item).ok("id 1")
	to.run("schemas register text", text).exits(exitFailed, "--cut-over")

	from.run("schemas register gone", from.file("gone.avsc", `"int"`)).ok("id 2")
	from.run("schemas delete gone --permanent --yes").ok()
	from.run(mirror + " --cut-over").ok()
	to.run("schemas register text", text).ok("id 3")
}
