package registry

import (
	"fmt"
	"strings"
	"testing"
)

// TestRoutes sends each request to the next node, which must show what the last one did.
func TestRoutes(t *testing.T) {
	const (
		item  = `{"type":"record","name":"Item","fields":[]}`
		proto = `syntax = "proto3"; message M { int32 a = 1; }`
	)
	order := body(`["null","Item"]`, `"references":[{"name":"Item","subject":"a/b c","version":1}]`)
	simulate(t, nil, func(c *cluster) {
		nodes := []user{c.at(1), c.at(2), c.at(3)}
		for i, step := range []struct {
			request, body string
			status        int
			reply         string
		}{
			{"GET /", "", 200, "{}"},
			{"GET /subjects/", "", 200, "[]"},
			{"GET /schemas/types", "", 200, `["JSON","PROTOBUF","AVRO"]`},
			{"GET /associations/resources/-/orders", "", 404, `"error_code":404,`},
			{"GET /config", "", 200, `{"compatibilityLevel":"BACKWARD"}`},
			{"POST /compatibility/subjects/s/versions/latest", body(item), 200, `"is_compatible":true`},
			{"POST /subjects/a%2Fb%20c/versions", body(item), 200, `"id":1,`},
			{"GET /subjects?limit=-1&deleted=False", "", 200, `["a/b c"]`},
			{"POST /subjects/s/versions?normalize=True", order, 200, `"id":2,`},
			{"POST /subjects/s", order, 200, `"subject":"s","version":1,"id":2,`},
			{"POST /subjects/s", body(`"int"`), 404, "40403"},
			{"POST /subjects/none", order, 404, "40401"},
			{"GET /schemas/ids/2", "", 200, `"references":[{"name":"Item","subject":"a/b c","version":1}],"schema":"[\"null\",\"Item\"]"}`},
			{"GET /schemas/ids/1/schema", "", 200, item},
			{"GET /schemas/ids/2/versions", "", 200, `[{"subject":"s","version":1}]`},
			{"GET /schemas/ids/2/subjects", "", 200, `["s"]`},
			{"GET /schemas/ids/3", "", 404, "40403"},
			{"GET /schemas/ids/x", "", 404, "40403"},
			{"GET /schemas?offset=1&limit=1", "", 200, `[{"subject":"s",`},
			{"GET /subjects/a%2Fb%20c/versions/-1/referencedby", "", 200, "[2]"},
			{"GET /subjects/s/versions/2", "", 404, "40402"},
			{"GET /subjects/s/versions/0", "", 422, "42202"},
			{"POST /compatibility/subjects/s/versions?verbose=true", body(`"null"`), 200, `"is_compatible":false,"messages":["The new schema`},
			{"POST /subjects/s/versions", body(`"null"`), 409, `"error_code":409,`},
			{"POST /subjects/s/versions", body(`"what"`), 422, "42201"},
			{"POST /subjects/s/versions", `{"schema":{"type":"int"}}`, 422, "schema must be a string"},
			{"POST /subjects/s/versions", `schema=int`, 400, "not a JSON object"},
			{"POST /subjects/s%00/versions", body(item), 422, "42208"},

			{"GET /config/s", "", 404, "40408"},
			{"GET /config/s?defaultToGlobal=true", "", 200, "BACKWARD"},
			{"PUT /config/s", `{"compatibility":"MAYBE"}`, 422, "42203"},
			{"PUT /config/s", `{"compatibility":"NONE"}`, 200, `{"compatibility":"NONE"}`},
			{"POST /subjects/s/versions", body(proto, `"schemaType":"PROTOBUF"`), 200, `"version":2,"id":3,`},
			{"GET /subjects/s/versions/latest", "", 200, `"schemaType":"PROTOBUF","schema":"syntax = \"proto3\";\nmessage M {`},
			{"GET /schemas/ids/3?format=serialized", "", 200, `"schema":"CgdkZWZhdWx0`},
			{"DELETE /config/s", "", 200, `{"compatibilityLevel":"NONE"}`},
			{"PUT /config/other", `{"alias":"s"}`, 200, ""},
			{"GET /subjects/other/versions", "", 200, "[1,2]"},

			{"DELETE /subjects/a%2Fb%20c", "", 422, "42206"},
			{"DELETE /subjects/s/versions/2?permanent=true", "", 404, "40407"},
			{"DELETE /subjects/s/versions/latest", "", 200, "2"},
			{"DELETE /subjects/s/versions/2", "", 404, "40406"},
			{"GET /subjects/s/versions", "", 200, "[1]"},
			{"GET /subjects/s/versions/2?deleted=true", "", 200, `"deleted":true`},
			{"GET /schemas/ids/3", "", 200, "message M"},
			{"DELETE /subjects/s?permanent=true", "", 404, "40405"},
			{"DELETE /subjects/s", "", 200, "[1]"},
			{"GET /subjects?deletedOnly=true", "", 200, `["s"]`},
			{"DELETE /subjects/s?permanent=true", "", 200, "[1,2]"},
			{"GET /schemas/ids/3", "", 404, "40403"},

			{"GET /mode/:.c:", "", 404, "40409"},
			{"PUT /mode", `{"mode":"IMPORT"}`, 422, "42205"},
			{"PUT /contexts/.c/mode", `{"mode":"IMPORT"}`, 200, `{"mode":"IMPORT"}`},
			{"POST /subjects/:.c:t/versions", body(`"int"`, `"id":1,"version":5`), 200, `"version":5,"id":1,`},
			{"DELETE /mode/:.c:", "", 200, "IMPORT"},
			{"GET /contexts", "", 200, `[".",".c"]`},
			{"GET /contexts/.c/subjects", "", 200, `[":.c:t"]`},
			{"GET /contexts/.c/schemas/ids/1", "", 200, `\"int\"`},
			{"GET /schemas/ids/1?subject=:.c:t", "", 200, `\"int\"`},
			{"GET /schemas/ids/1", "", 200, "Item"},
			{"POST /subjects/t/versions", body(`"long"`, `"metadata":{"properties":{"v":"1"}}`), 200, `"id":4,`},
			{"GET /subjects/t/metadata?key=v&value=1", "", 200, `"id":4,`},
		} {
			nodes[i%3].expect(step.status, step.reply, step.request, step.body)
		}
		nodes[0].expect(200, `\"string\"`, "GET /schemas/guids/"+nodes[1].register("g", `"string"`).GUID)

		topic := c.Node(1).Image().Topic(schemasTopic)
		if len(topic.Partition(0).Replicas) != 3 || topic.NumPartitions() != 1 || topic.Config["cleanup.policy"] != "compact" {
			t.Errorf("the topic is %+v, with %+v", topic, topic.Partition(0))
		}
	})
}

func TestSchemasUpToTheLimitAreTaken(t *testing.T) {
	simulate(t, nil, func(c *cluster) {
		withDoc := func(size int) string { return fmt.Sprintf(`{"type":"int","doc":"%s"}`, strings.Repeat(`\"`, size/2)) }
		largest := withDoc(2<<20 - 30)
		for id := int32(1); id <= 3; id++ {
			c.at(id).register(fmt.Sprint("s", id), largest)
			c.at(id%3+1).expect(200, largest, fmt.Sprintf("GET /subjects/s%d/versions/1/schema", id))
		}
		c.at(1).expect(422, "limit of 2097152 bytes", "POST /subjects/s/versions", body(withDoc(2<<20)))
	})
}
