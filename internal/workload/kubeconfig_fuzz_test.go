package workload

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzParseKubeconfig(f *testing.F) {
	const start = `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}], users: [{name: u, user: `
	for _, user := range []string{`{token: s3cret}`, `{tokenFile: token}`, `{exec: {command: x}}`, `{auth-provider: {name: oidc}}`, `{client-key: key}`, `{token: [s3cret`} {
		f.Add(start + user + "}]}")
	}
	f.Add(strings.Replace(start, "https://", "https://u:s3cret@", 1) + "{}}]}")
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := parseKubeconfig([]byte(text))
		if err != nil {
			if strings.Contains(err.Error(), "s3cret") {
				t.Errorf("the error quotes the file: %v", err)
			}
			return
		}
		if cfg.ExecProvider != nil || cfg.AuthProvider != nil || cfg.BearerTokenFile+cfg.CertFile+cfg.KeyFile+cfg.CAFile != "" {
			t.Errorf("it would run a program or read a file: %v", cfg)
		}
		if u, err := url.Parse(cfg.Host); err != nil || u.User != nil {
			t.Errorf("the address %q would put credentials in errors (%v)", cfg.Host, err)
		}
	})
}
