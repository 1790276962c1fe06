package auth

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/jcmturner/gofork/encoding/asn1"
	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana"
	"github.com/jcmturner/gokrb5/v8/iana/asnAppTag"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// This file has the parts of RFC 4121 that the Kerberos library lacks.

// What a context token starts with: the object id of Kerberos 5, and the kind of message.
const (
	kerberosOID    = "\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02"
	tokenAPRequest = kerberosOID + "\x01\x00"
	tokenAPReply   = kerberosOID + "\x02\x00"
)

func frameToken(kind string, body []byte) []byte {
	return asn1tools.AddASNAppTag(append([]byte(kind), body...), 0)
}

func unframeToken(token []byte, kind string) ([]byte, error) {
	var outer asn1.RawValue
	_, err := asn1.Unmarshal(token, &outer)
	body, ok := bytes.CutPrefix(outer.Bytes, []byte(kind))
	if err != nil || !ok {
		return nil, errMalformed
	}
	return body, nil
}

// apReply proves to a client that the server could read its authenticator.
func apReply(a types.Authenticator, sessionKey types.EncryptionKey) ([]byte, error) {
	part, err := asn1.Marshal(messages.EncAPRepPart{CTime: a.CTime, Cusec: a.Cusec, SequenceNumber: a.SeqNumber})
	if err != nil {
		return nil, err
	}
	sealed, err := crypto.GetEncryptedData(asn1tools.AddASNAppTag(part, asnAppTag.EncAPRepPart), sessionKey, keyusage.AP_REP_ENCPART, 0)
	if err != nil {
		return nil, err
	}
	reply, err := asn1.Marshal(messages.APRep{PVNO: iana.PVNO, MsgType: msgtype.KRB_AP_REP, EncPart: sealed})
	return frameToken(tokenAPReply, asn1tools.AddASNAppTag(reply, asnAppTag.APREP)), err
}

// gssContext signs the one message that each side sends. Both start at the same sequence number.
type gssContext struct {
	key      types.EncryptionKey
	sequence uint32
}

// gssSender is a side of the exchange, as a wrap token's flags have it.
type gssSender byte

const (
	fromInitiator gssSender = 0
	fromAcceptor  gssSender = 1
)

func (s gssSender) keyUsage() uint32 {
	if s == fromAcceptor {
		return keyusage.GSSAPI_ACCEPTOR_SEAL
	}
	return keyusage.GSSAPI_INITIATOR_SEAL
}

// noSecurityLayer leaves later messages unsigned and unencrypted, as Kafka does. That is TLS's job.
const noSecurityLayer = 1

func (c gssContext) writeNoLayer(sender gssSender) ([]byte, error) {
	if kind := c.key.KeyType; kind < etypeID.AES128_CTS_HMAC_SHA1_96 || kind > etypeID.AES256_CTS_HMAC_SHA384_192 {
		return nil, fmt.Errorf("the session key has the encryption type %d, and only AES is supported", kind)
	}
	token := gssapi.WrapToken{Flags: byte(sender), SndSeqNum: uint64(c.sequence), Payload: []byte{noSecurityLayer, 0, 0, 0}}
	if err := token.SetCheckSum(c.key, sender.keyUsage()); err != nil {
		return nil, err
	}
	token.EC = uint16(len(token.CheckSum))
	return token.Marshal()
}

func (c gssContext) readNoLayer(message []byte, sender gssSender) error {
	if len(message) <= gssapi.HdrLen {
		return errMalformed
	}
	// Windows and Heimdal rotate what follows the header.
	header, body := message[:gssapi.HdrLen], message[gssapi.HdrLen:]
	rotation := int(binary.BigEndian.Uint16(header[6:])) % len(body)
	var token gssapi.WrapToken
	if token.Unmarshal(slices.Concat(header, body[rotation:], body[:rotation]), sender == fromAcceptor) != nil || len(token.Payload) < 4 {
		return errMalformed
	}
	if ok, _ := token.Verify(c.key, sender.keyUsage()); !ok { // Its error holds the right checksum.
		return errors.New("the message is not signed with the session's key")
	}
	if token.Payload[0]&noSecurityLayer == 0 {
		return errors.New("the peer insists on a SASL security layer: use SASL_SSL instead")
	}
	return nil
}
