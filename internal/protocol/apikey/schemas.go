package apikey

// RESTRequest is the SchemaRegistry request, as JSON. It carries one call of the
// registry's REST API on a Kafka connection, so that the tidemark command needs no
// second address, and can log in by any mechanism. A broker whose registry is off
// answers UNSUPPORTED_VERSION.
type RESTRequest struct {
	Method string `json:"method"`
	// Path is escaped, and includes the query.
	Path string `json:"path"`
	Body []byte `json:"body,omitempty"`
}

// RESTResponse is its reply.
type RESTResponse struct {
	Status int    `json:"status"`
	Body   []byte `json:"body"`
}
