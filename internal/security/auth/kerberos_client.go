package auth

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/twmb/franz-go/pkg/sasl"
	"golang.org/x/sync/singleflight"
)

// kerberosClient is the client's side of GSSAPI, by a keytab or by the tickets of kinit.
type kerberosClient struct {
	login   kerberosLogin
	cache   string // the file of kinit, if there is no keytab
	service string
	tickets sync.Map // the messages.TGSRep for each host
	asking  singleflight.Group
}

func newKerberosClient(s Settings, modules []loginModule) (sasl.Mechanism, error) {
	own, err := kerberosLoginOf(s, modules)
	if err != nil {
		return nil, err
	}
	const serviceKey = "sasl.kerberos.service.name"
	c := &kerberosClient{login: own, service: cmp.Or(get(s, serviceKey), own.options["serviceName"])}
	switch {
	case own.keytab != "":
		if _, err := own.keys(); err != nil {
			return nil, s.Errorf(jaasKey, "%v", err)
		}
	case strings.EqualFold(own.options["useTicketCache"], "true"):
		c.cache = strings.TrimPrefix(cmp.Or(own.options["ticketCache"], os.Getenv("KRB5CCNAME"), fmt.Sprint("/tmp/krb5cc_", os.Getuid())), "FILE:")
	default:
		return nil, s.Errorf(jaasKey, "give the login for %s, with useTicketCache=true or as in: %s", nameOf(GSSAPI), kerberosExample)
	}
	if c.service == "" {
		return nil, s.Errorf(serviceKey, "give the first part of the brokers' principals, such as kafka")
	}
	return c, nil
}

// Name implements sasl.Mechanism.
func (*kerberosClient) Name() string { return GSSAPI }

// Authenticate implements sasl.Mechanism.
func (c *kerberosClient) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, nil, err
	}
	granted, err := c.ticketFor(ctx, strings.ToLower(host))
	if err != nil {
		return nil, nil, fmt.Errorf("getting a Kerberos ticket for %s/%s: %w", c.service, host, err)
	}
	authenticator, err := types.NewAuthenticator(granted.CRealm, granted.CName)
	if err != nil {
		return nil, nil, err
	}
	// RFC 4121, section 4.1.1: no channel bindings, and the flags. The server proves itself by signing its offer.
	const bindingsSize = 16
	checksum := append(binary.LittleEndian.AppendUint32(nil, bindingsSize), make([]byte, bindingsSize)...)
	authenticator.Cksum = types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: binary.LittleEndian.AppendUint32(checksum, gssapi.ContextFlagInteg)}
	authenticator.SeqNumber &= 1<<30 - 1 // Some libraries read it as a signed number.
	req, err := messages.NewAPReq(granted.Ticket, granted.DecryptedEncPart.Key, authenticator)
	if err != nil {
		return nil, nil, err
	}
	body, err := req.Marshal()
	return &kerberosSession{context: gssContext{granted.DecryptedEncPart.Key, uint32(authenticator.SeqNumber)}}, frameToken(tokenAPRequest, body), err
}

// ticketFor replaces a ticket in the background once half its life is over, so an
// outage of the KDC delays nobody until it expires.
func (c *kerberosClient) ticketFor(ctx context.Context, host string) (messages.TGSRep, error) {
	kept, _ := c.tickets.Load(host)
	last, _ := kept.(messages.TGSRep)
	start, end := last.DecryptedEncPart.AuthTime, last.DecryptedEncPart.EndTime
	if time.Until(end) > end.Sub(start)/2 {
		return last, nil
	}
	fresh := c.asking.DoChan(host, func() (any, error) { // The library's timeouts bound it.
		granted, err := c.askKDC(host)
		if err == nil {
			c.tickets.Store(host, granted)
		}
		return granted, err
	})
	if time.Until(end) > 0 {
		return last, nil
	}
	select {
	case result := <-fresh:
		return result.Val.(messages.TGSRep), result.Err
	case <-ctx.Done():
		return last, ctx.Err()
	}
}

func (c *kerberosClient) askKDC(host string) (granted messages.TGSRep, err error) {
	defer recoverMalformed(&err)
	logIn := c.logInByKeytab
	if c.cache != "" {
		logIn = c.logInByCache
	}
	cl, tgt, key, err := logIn()
	if err != nil {
		return granted, err
	}
	defer cl.Destroy()
	service := types.PrincipalName{NameType: nametype.KRB_NT_SRV_HST, NameString: []string{c.service, host}}
	_, granted, err = cl.TGSREQGenerateAndExchange(service, tgt.Realm, tgt, key, false)
	return granted, err
}

func (c *kerberosClient) logInByKeytab() (cl *client.Client, tgt messages.Ticket, key types.EncryptionKey, err error) {
	own := c.login
	keys, err := own.keys()
	if err != nil {
		return nil, tgt, key, err
	}
	cl = client.NewWithKeytab(own.name.PrincipalNameString(), own.realm, keys, own.config, client.DisablePAFXFAST(true))
	req, err := messages.NewASReqForTGT(own.realm, own.config, own.name)
	if err != nil {
		return nil, tgt, key, err
	}
	reply, err := cl.ASExchange(own.realm, req, 0)
	return cl, reply.Ticket, reply.DecryptedEncPart.Key, err
}

func (c *kerberosClient) logInByCache() (cl *client.Client, tgt messages.Ticket, key types.EncryptionKey, err error) {
	cache, err := credentials.LoadCCache(c.cache)
	if err != nil {
		return nil, tgt, key, fmt.Errorf("run kinit, with KRB5CCNAME naming a file: %w", err)
	}
	entry, ok := cache.GetEntry(types.PrincipalName{NameString: []string{"krbtgt", cache.GetClientRealm()}})
	if !ok || time.Now().After(entry.EndTime) {
		return nil, tgt, key, fmt.Errorf("%s holds no valid ticket: run kinit", c.cache)
	}
	if err = tgt.Unmarshal(entry.Ticket); err == nil {
		cl, err = client.NewFromCCache(cache, c.login.config)
	}
	return cl, tgt, entry.Key, err
}

type kerberosSession struct {
	context  gssContext
	answered bool
}

// Challenge implements sasl.Session.
func (s *kerberosSession) Challenge(message []byte) (done bool, reply []byte, err error) {
	if s.answered {
		return true, nil, nil
	}
	if err := s.context.readNoLayer(message, fromAcceptor); err != nil {
		return false, nil, fmt.Errorf("the server's Kerberos reply: %w", err)
	}
	s.answered = true
	reply, err = s.context.writeNoLayer(fromInitiator)
	return false, reply, err
}
