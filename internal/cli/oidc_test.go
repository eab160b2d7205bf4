package cli_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"

	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// oidcIssuer serves what an API server reads of an identity provider.
type oidcIssuer struct {
	*httptest.Server
	key *rsa.PrivateKey
}

func startIssuer() *oidcIssuer {
	i := &oidcIssuer{key: Must(rsa.GenerateKey(rand.Reader, 2048))}
	i.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/keys" {
			fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, base64.RawURLEncoding.EncodeToString(i.key.N.Bytes()))
		} else {
			fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": "%[1]s/keys", "id_token_signing_alg_values_supported": ["RS256"]}`, i.URL)
		}
	}))
	DeferCleanup(i.Close)
	return i
}

// flags returns the manual's flags, for this issuer.
func (i *oidcIssuer) flags() []string {
	manual := string(Must(os.ReadFile(filepath.Join(testfleet.Root(), "docs", "install.md"))))
	flags := regexp.MustCompile(`(?m)^--oidc-\S+`).FindAllString(strings.ReplaceAll(manual, "https://id.example.com", i.URL), -1)
	return append(flags, "--oidc-ca-file="+save("issuer.crt", Must(certutil.EncodeCertificates(i.Certificate()))))
}

func (i *oidcIssuer) token(email string, lifetime time.Duration, groups ...string) string {
	return Must(jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"iss": i.URL, "aud": "kubernetes", "sub": email, "email": email, "email_verified": true, "groups": groups, "exp": time.Now().Add(lifetime).Unix(),
	}).SignedString(i.key))
}

var _ = It("A person who logs in to the hub by OIDC reaches a member with that login", func() {
	name := join(m1)
	Expect(plugin("grant", bindingName(), "--group=oidc:dev", "--cluster="+name, "--clusterrole=view")).To(succeed())
	// cat stands for a credential plugin such as kubelogin.
	credential := save("credential.json", nil)
	logIn := func(token string) {
		Expect(os.WriteFile(credential, fmt.Appendf(nil, `{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": %q}}`, token), 0o600)).To(Succeed())
	}
	kubeconfig := Kubeconfig(hub.WithToken(""))
	file := Must(clientcmd.LoadFromFile(kubeconfig))
	file.AuthInfos["default"].Exec = &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "cat", Args: []string{credential}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}
	Expect(clientcmd.WriteToFile(*file, kubeconfig)).To(Succeed())
	kubectl := func(args ...string) (string, error) {
		return testfleet.Output(testfleet.KubectlCommand(ctx, kubeconfig, args...), "")
	}

	token := issuer.token("dana@example.com", time.Hour, "dev")
	logIn(token)
	Eventually(kubectl).WithArguments("fleetauth", "kubeconfig", "--merge").Should(ContainSubstring("added"))
	Eventually(kubectl).WithArguments("--context="+name, "get", "namespaces").Should(ContainSubstring("kube-system"))
	Expect(kubectl("--context="+name, "auth", "whoami")).To(ContainSubstring("fleetauth:user:oidc:dana@example.com"))
	Expect(Get(testfleet.Via(Must(hub.OwnPort(ctx, running.Gateway, token)), name), "/api/v1/pods")()).To(Answer(http.StatusOK))

	for refusal, token := range map[string]string{"Forbidden": issuer.token("dana@example.com", time.Hour, "sales"), "logged in": issuer.token("dana@example.com", -time.Hour, "dev")} {
		logIn(token)
		_, err := kubectl("--context="+name, "get", "namespaces")
		Expect(err).To(MatchError(ContainSubstring(refusal)))
	}
})
