package wire

import "errors"

var errStreamed = errors.New("a connection that streams cannot also carry replies")

// Stream sends replies that no request waits for, to a Duplex. Its calls must be serial.
// The connection goes on reading requests while a write is blocked, so two peers that
// both write cannot deadlock.
type Stream struct{ conn *Conn }

// Stream takes over the writing side of the connection. From then on, every request
// must end with NoReply, this one too. Call it from a handler.
func (r *Request) Stream() (*Stream, error) {
	c := r.Conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out.streamed || c.out.requests > 1 {
		return nil, errStreamed
	}
	c.out.streamed = true
	return &Stream{c}, nil
}

// TrySend writes as much of resp as it can without waiting for the peer or the disk. If it
// reports true, it has taken resp over. If not, pass resp to Finish before any other.
func (s *Stream) TrySend(resp *Response) bool {
	if err := resp.frame(&Request{}); err != nil {
		s.conn.Close(err)
	} else if !s.conn.sock.trySend(resp) {
		return false
	}
	s.release(resp)
	return true
}

// Finish writes what TrySend left of resp, and takes it over. Closing the connection ends the wait.
func (s *Stream) Finish(resp *Response) {
	s.conn.send(resp)
	s.release(resp)
}

func (s *Stream) release(resp *Response) {
	resp.Release()
	s.conn.touch()
}
