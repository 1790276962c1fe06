package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// fencedCode is errcode.Of for requests that know PRODUCER_FENCED only from version since.
func (c *call) fencedCode(err error, since int16) int16 {
	if c.req.Version < since && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return errcode.Of(err)
}

// abortable translates a failed verification for requests that know
// TRANSACTION_ABORTABLE only from version since.
func (c *call) abortable(err error, since int16) error {
	if c.req.Version < since && errors.Is(err, kerr.TransactionAbortable) {
		return errcode.New(kerr.InvalidTxnState, "Partition was not added to the transaction")
	}
	return err
}
