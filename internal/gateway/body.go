package gateway

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"time"
)

const (
	// replayableBytes is the largest body that is held, so that it can be sent again when a member has
	// closed its HTTP/2 connection, or refused the impersonation, without acting on the request. It is
	// above the size of an object that an API server stores.
	replayableBytes = 2 << 20
	// bodyTimeout is how long such a body may take to arrive. An API server gives a whole request as long.
	bodyTimeout = time.Minute
	// transitBytes is the most that the buffers of HTTP/2 hold of a body on its way through.
	transitBytes = uploadWindow + 512<<10
	// maxBodyBytes bounds the memory of all request bodies in one replica.
	maxBodyBytes = 256 << 20
)

// bodyCost returns the most memory that a request's body can take.
func (x *exchange) bodyCost() int {
	length := int(x.incoming.ContentLength)
	switch {
	case length >= 0 && length <= replayableBytes:
		return length + min(length, transitBytes)
	case length > 0 || x.request.stream:
		return transitBytes
	}
	// The buffer for a body of unknown length doubles as it grows.
	return 2*replayableBytes + transitBytes
}

// holdBody reads the body of an ordinary request, and returns it if that is all of it.
func (x *exchange) holdBody(f *inFlight, r *http.Request) ([]byte, *refusal) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	var held bytes.Buffer
	if !x.request.stream && r.ContentLength <= replayableBytes {
		held.Grow(int(max(r.ContentLength, 0)) + bytes.MinRead)
		late := time.AfterFunc(bodyTimeout, func() { f.endOne(x.request, errSlowBody) })
		_, err := held.ReadFrom(io.LimitReader(r.Body, replayableBytes+1))
		if late.Stop(); err != nil {
			ended, _ := context.Cause(r.Context()).(*refusal) //nolint:errorlint // A cause is not wrapped.
			return nil, cmp.Or(ended, refuse(http.StatusBadRequest, "bad_body", "the request's body ended early"))
		}
		if held.Len() <= replayableBytes {
			r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(held.Bytes())), nil }
			r.Body, _ = r.GetBody()
			return held.Bytes(), nil
		}
	}
	x.request.uploading.Store(true)
	r.Body = readCloser{upload{io.MultiReader(&held, r.Body), x.request}, r.Body}
	return nil, nil
}

// upload is a body that is passed on as it arrives.
type upload struct {
	io.Reader
	request *openRequest
}

func (u upload) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if err != nil {
		u.request.uploading.Store(false)
	}
	return n, err
}
