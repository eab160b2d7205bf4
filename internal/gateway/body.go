package gateway

import (
	"bytes"
	"io"
	"net/http"
)

// replayableBytes is the largest body that is held, so that it can be sent again when a member has
// closed its HTTP/2 connection, or refused the impersonation, without acting on the request. It is
// above the size of an object that an API server stores.
const replayableBytes = 2 << 20

// holdBody reads the body of an ordinary request, and returns it if that is all of it.
func (x *exchange) holdBody(r *http.Request) ([]byte, *refusal) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	var held bytes.Buffer
	if !x.request.stream && r.ContentLength <= replayableBytes {
		held.Grow(int(max(r.ContentLength, 0)) + bytes.MinRead)
		if _, err := held.ReadFrom(io.LimitReader(r.Body, replayableBytes+1)); err != nil {
			return nil, &refusal{http.StatusBadRequest, "bad_body", "the request's body ended early"}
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
