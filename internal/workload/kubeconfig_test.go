package workload

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

const credential = "not-a-real-credential"

func kubeconfig(cluster, user string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {%s}}]}`, cluster, user)
}

func TestParseKubeconfig(t *testing.T) {
	const server, token = `server: "https://prod.invalid"`, "token: " + credential
	if cfg, err := parseKubeconfig([]byte(kubeconfig(server, token))); err != nil || cfg.Host != "https://prod.invalid" || cfg.BearerToken != credential {
		t.Fatalf("inline credentials: got %v and %v", cfg, err)
	}
	for name, c := range map[string]struct{ text, says string }{
		"an exec plugin":             {kubeconfig(server, "exec: {command: login, args: ["+credential+"]}"), "exec plugin"},
		"one that no context uses":   {kubeconfig(server, token+"}}, {name: other, user: {exec: {command: login}"), "exec plugin"},
		"an auth provider":           {kubeconfig(server, "auth-provider: {name: oidc, config: {id-token: "+credential+"}}"), "auth provider"},
		"a token file":               {kubeconfig(server, token+", tokenFile: testdata/absent"), "local file"},
		"a certificate file":         {kubeconfig(server, token+", client-certificate: testdata/absent"), "local file"},
		"a key file":                 {kubeconfig(server, token+", client-key: testdata/absent"), "local file"},
		"an authority file":          {kubeconfig(server+", certificate-authority: testdata/absent", token), "local file"},
		"credentials in the address": {kubeconfig(`server: "https://u:`+credential+`@prod.invalid"`, token), "holds credentials"},
		"a bad proxy":                {kubeconfig(server+`, proxy-url: "ftp://u:`+credential+`@proxy.invalid"`, token), "no usable"},
		"broken YAML":                {kubeconfig(server, "token: *"+credential), "not valid"},
		"a bare token":               {credential, "not valid"},
		"nothing":                    {"", "no usable"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, err := parseKubeconfig([]byte(c.text))
			if said := fmt.Sprint(err); cfg != nil || !strings.Contains(said, c.says) || strings.Contains(said, credential) {
				t.Errorf("got %q, want an error that says %q and quotes no credential", said, c.says)
			}
		})
	}
}

func TestALocalClusterNeedsNoSecret(t *testing.T) {
	local := &rest.Config{Host: "management.invalid"}
	if cfg, err := Config(t.Context(), nil, local, "fleet", fleet.Access{Local: true}); err != nil || cfg == local || cfg.Host != local.Host {
		t.Errorf("got %v and %v, want a copy of the management cluster's", cfg, err)
	}
}
