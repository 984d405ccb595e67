package rig

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

const workloadPrefix = "/workload/"

// NewFullProxy starts a proxy that stands before the workload clusters too, and can delay watches.
// It gets there by rewriting the kubeconfig Secrets as its client reads them, so nobody else is affected.
func (s *Sandbox) NewFullProxy() (*Proxy, error) { return s.startProxy(&Proxy{workloads: &sync.Map{}}) }

func readsSecrets(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/secrets")
}

// route turns a request to the workload cluster that its path names, and reports whether it has.
func (p *Proxy) route(r *http.Request) bool {
	if p.workloads == nil {
		return false
	}
	if readsSecrets(r) {
		r.Header.Set("Accept", "application/json")
	}
	address, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, workloadPrefix), "/")
	if _, known := p.workloads.Load(address); !known {
		return false
	}
	r.URL.Host, r.URL.Path = address, "/"+path
	return true
}

// redirect points the kubeconfigs in a Secret, or in a list of them, at the proxy.
func (p *Proxy) redirect(resp *http.Response) error {
	defer resp.Body.Close()
	var answer struct {
		corev1.Secret
		Items []corev1.Secret `json:"items,omitempty"`
	}
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		return err
	}
	for _, secret := range append(answer.Items, answer.Secret) {
		for key, value := range secret.Data {
			file, err := clientcmd.Load(value)
			if err != nil || len(file.Clusters) == 0 {
				continue
			}
			for _, cluster := range file.Clusters {
				address := strings.TrimPrefix(cluster.Server, "https://")
				p.workloads.Store(address, nil)
				cluster.Server, cluster.CertificateAuthorityData = p.server.URL+workloadPrefix+address, CertificateOf(p.server)
			}
			if secret.Data[key], err = clientcmd.Write(*file); err != nil {
				return err
			}
		}
	}
	body, err := json.Marshal(answer)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Del("Content-Length")
	return err
}
