package gateway

import (
	"bufio"
	"bytes"
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// FuzzPath checks that the gateway reads from a path what the hub authorized, and that the member's
// part cannot climb out of its prefix however often it is decoded.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{
		"m1/proxy", "m1/proxy/", "m1/proxy/api/v1/pods", "m1/proxy/a%2Fb", "m1/proxy//api", "m1/proxy/a..b/...", "m1/proxyx", "m1%2Fproxy/api", "m%31/proxy",
		"/m1/proxy", "m1/proxy/../../m2/proxy", "m1/proxy/%2e%2e", "m1/proxy/%25252e./x", `m1/proxy/..\x`, "m1/proxy/..;/x", "M1/proxy", "m1/proxy/é%zz",
		"m1/proxy/%252%2565%252%2565/x",
	} {
		f.Add(clustersPrefix + seed)
	}
	f.Add(proxyv1.Root + "/namespaces/a/clusters/m1/proxy")
	f.Fuzz(func(t *testing.T, uri string) {
		u, err := url.ParseRequestURI(uri)
		if err != nil {
			t.Skip()
		}
		got, refused := parseTarget(u)
		if refused != nil {
			if refused.code != http.StatusBadRequest && refused.code != http.StatusNotFound {
				t.Fatalf("refused with %d", refused.code)
			}
			return
		}
		hub, err := memberPaths.NewRequestInfo(&http.Request{Method: http.MethodGet, URL: u})
		if err != nil || hub.APIGroup != proxyv1.Group || hub.Namespace != "" || hub.Resource+"/"+hub.Subresource != proxyv1.ProxyResource || hub.Name != got.cluster {
			t.Fatalf("the gateway reads cluster %q, and the hub %+v (%v)", got.cluster, hub, err)
		}
		if decoded, err := url.PathUnescape(got.escaped); err != nil || decoded != got.path {
			t.Fatalf("%q does not spell %q", got.escaped, got.path)
		}
		for rest, previous := got.path, "?"; rest != previous && err == nil; {
			if !strings.HasPrefix(path.Clean("/prefix"+rest)+"/", "/prefix/") {
				t.Fatalf("%q leaves the prefix", rest)
			}
			previous = rest
			rest, err = url.PathUnescape(rest)
		}
	})
}

// FuzzHeaders checks, on the wire, that no header of a caller's can carry a credential to a member
// or add to the identity that it sees.
func FuzzHeaders(f *testing.F) {
	for _, seed := range []string{
		"Authorization: Bearer x", "impersonate-group: system:masters", "IMPERSONATE-UID: 1", "Impersonate-Extra-fleetauth.io%2fcaller: other", "Cookie: a=b",
		"X-Remote-User: root", "Connection: Impersonate-User", "Sec-WebSocket-Protocol: a,base64url.bearer.authorization.k8s.io.x, b", "Accept: a\r\n Impersonate-User: b",
	} {
		f.Add(seed)
	}
	identity := grant.UserInfo{User: "zoë", Groups: []string{"a, b", "c"}}
	f.Fuzz(func(t *testing.T, headers string) {
		in, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET / HTTP/1.1\r\nHost: a\r\n" + headers + "\r\n\r\n")))
		if err != nil {
			t.Skip()
		}
		dropCredentials(in.Header)
		setIdentity(in.Header, identity, "caller")
		var wire bytes.Buffer
		if err := (&http.Request{URL: in.URL, Host: "member", Header: in.Header}).Write(&wire); err != nil {
			t.Skip()
		}
		out, err := http.ReadRequest(bufio.NewReader(&wire))
		if err != nil {
			t.Fatalf("the member cannot read the request: %v", err)
		}
		if protocols := out.Header.Values(subprotocolHeader); strings.Contains(strings.Join(protocols, ","), bearerSubprotocol) {
			t.Fatalf("a bearer subprotocol is left in %q", protocols)
		}
		about := regexp.MustCompile(`(?i)^(authorization|proxy-authorization|cookie|impersonate-|x-remote-)`)
		maps.DeleteFunc(out.Header, func(name string, _ []string) bool { return !about.MatchString(name) })
		want := http.Header{"Impersonate-User": {identity.User}, "Impersonate-Group": identity.Groups, "Impersonate-Extra-Fleetauth.io%2fcaller": {"caller"}}
		if !maps.EqualFunc(out.Header, want, slices.Equal) {
			t.Fatalf("the member sees %q", out.Header)
		}
	})
}
