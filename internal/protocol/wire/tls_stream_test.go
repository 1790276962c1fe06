package wire

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"testing"
	"time"
)

type countingConn struct {
	net.Conn
	writes int
}

func (c *countingConn) Write(p []byte) (int, error) {
	c.writes++
	return c.Conn.Write(p)
}

func TestTheTLSRecordsOfALongReplyShareTheirWrites(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil) // The system's randomness never fails.
	template := &x509.Certificate{DNSNames: []string{"broker"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)

	near, far := net.Pipe()
	defer far.Close()
	counted := &countingConn{Conn: near}
	server := newTLSStream(counted, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}})
	received := make(chan []byte)
	go func() {
		data, _ := io.ReadAll(tls.Client(far, &tls.Config{ServerName: "broker", RootCAs: trusted})) // The comparison shows any error.
		received <- data
	}()
	if err := server.Handshake(); err != nil {
		t.Fatal(err)
	}
	sent := make([]byte, 3*copyBuffer+100)
	_, _ = rand.Read(sent)
	counted.writes = 0
	for _, part := range [][]byte{sent[:10], sent[10 : len(sent)-10], sent[len(sent)-10:]} {
		if n, err := server.Write(part); n != len(part) || err != nil {
			t.Fatalf("wrote %d of %d bytes: %v", n, len(part), err)
		}
	}
	near.Close()
	if got := <-received; !bytes.Equal(got, sent) || counted.writes != 6 {
		t.Errorf("%d of %d bytes arrived, in %d writes", len(got), len(sent), counted.writes)
	}
}
