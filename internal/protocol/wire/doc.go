// Package wire carries Kafka's framing over a network: the server side with its
// ordered replies and limits, and the client side that nodes use for each other.
//
// A frame is a 4-byte big-endian length and that many bytes:
//
//	request:  length | key(2) version(2) correlation(4) client id(2+n) [tags] | body
//	response: length | correlation(4) [tags] | body
//
// Tags are present in flexible versions, except in the ApiVersions response.
// Tidemark's own requests use keys from FirstPrivateKey and never have tags.
//
// On the server a request travels:
//
//	server.go       its connection is accepted
//	reader.go       its frame is read into a pooled buffer, within request_budget.go
//	serve.go        it waits for its turn, and its handler runs
//	response.go     the reply is built of bytes and file ranges
//	reply_queue.go  ... waits for the replies before it
//	socket.go       ... and is written, by sendfile if it can be
//
// A connection has one goroutine, which reads and runs the handler. Replies may
// come from any goroutine. Conn.mu guards the queue of requests and the right
// to write; it is never held across I/O. Server.mu guards only the set of
// connections, and each budget has a lock of its own. None is taken under
// another.
package wire
