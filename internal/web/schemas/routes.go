package schemas

import (
	"github.com/tidemark-log/tidemark/internal/registry/schema"
)

func routes() map[string]func(*call) (any, error) {
	constant := func(reply any) func(*call) (any, error) { return func(*call) (any, error) { return reply, nil } }
	table := map[string]func(*call) (any, error){
		"GET /{$}":           constant(struct{}{}),
		"GET /schemas/types": constant([]schema.Type{schema.JSON, schema.Protobuf, schema.Avro}),
		"GET /contexts":      (*call).contexts,

		"GET /schemas":                       (*call).schemas,
		"GET /schemas/ids/{id}":              (*call).schema,
		"GET /schemas/ids/{id}/schema":       textOf((*call).schema),
		"GET /schemas/ids/{id}/versions":     (*call).versionsOfID,
		"GET /schemas/ids/{id}/subjects":     (*call).subjectsOfID,
		"GET /schemas/guids/{guid}":          (*call).schema,
		"GET /schemas/guids/{guid}/subjects": (*call).subjectsOfID,

		"GET /subjects":                                           (*call).subjects,
		"POST /subjects/{subject}":                                (*call).lookUp,
		"DELETE /subjects/{subject}":                              (*call).deleteSubject,
		"GET /subjects/{subject}/metadata":                        (*call).latestWithMetadata,
		"GET /subjects/{subject}/versions":                        (*call).versions,
		"POST /subjects/{subject}/versions":                       (*call).register,
		"GET /subjects/{subject}/versions/{version}":              (*call).entry,
		"GET /subjects/{subject}/versions/{version}/schema":       textOf((*call).entry),
		"GET /subjects/{subject}/versions/{version}/referencedby": (*call).referencedBy,
		"DELETE /subjects/{subject}/versions/{version}":           (*call).deleteVersion,

		"POST /compatibility/subjects/{subject}/versions":           (*call).check,
		"POST /compatibility/subjects/{subject}/versions/{version}": (*call).check,
	}
	for _, scope := range []string{"", "/{subject}"} {
		table["GET /config"+scope], table["PUT /config"+scope], table["DELETE /config"+scope] = (*call).config, (*call).setConfig, (*call).deleteConfig
		table["GET /mode"+scope], table["PUT /mode"+scope], table["DELETE /mode"+scope] = (*call).mode, (*call).setMode, (*call).deleteMode
	}
	return table
}
