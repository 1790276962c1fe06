package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const (
	bareFlag  = "bare-server"
	bareTopic = "bare"
)

// connectBare is connect, against processes that do nothing but answer. It shows
// what more connections cost the kernel and the client alone.
func (s *side) connectBare(ctx context.Context, name string, connections int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	addrs := make([]string, len(s.cluster.Nodes))
	for i := range addrs {
		server := testkit.Command(ctx, self, "--"+bareFlag)
		out, err := server.StdoutPipe()
		if err == nil {
			err = server.Start()
		}
		if err != nil {
			return err
		}
		defer func() { _, _ = server.Process.Kill(), server.Wait() }() // It ends in no other way.
		if _, err := fmt.Fscanln(out, &addrs[i]); err != nil {
			return fmt.Errorf("a bare server printed no address: %w", err)
		}
	}
	return withSenders(ctx, connections, bareTopic, addrs, func(send func(int) error) error {
		start := time.Now()
		sent, err := repeat(ctx, connections, s.duration/2, send)
		if err == nil {
			s.record(name+".time", time.Since(start).Seconds()/float64(sent)*1e6)
		}
		return err
	})
}

// serveBare prints its address, and then acks every sender's requests unread.
func serveBare(out io.Writer) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintln(out, listener.Addr())
	sample := newSender(bareTopic, 0)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			for request := make([]byte, len(sample.request)); err == nil; {
				if _, err = io.ReadFull(conn, request); err == nil {
					_, err = conn.Write(sample.reply)
				}
			}
		}()
	}
}
