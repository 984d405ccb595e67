package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// probeTimeout is how long a cluster may stay silent before it counts as unreachable.
const probeTimeout = 5 * time.Second

var probeBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Steps: 5}

// Source reads the connection to one cluster. It is asked again when the credentials stop working.
type Source func(context.Context) (*rest.Config, error)

// Dial returns a client for a cluster that answers.
func Dial(ctx context.Context, source Source) (kubernetes.Interface, error) {
	clients, _, err := dial(ctx, source)
	return clients, err
}

func dial(ctx context.Context, source Source) (kubernetes.Interface, *renewing, error) {
	cfg, err := source(ctx)
	if err != nil {
		return nil, nil, err
	}
	cfg = tuned(cfg)
	first, err := rest.TransportFor(cfg)
	if err != nil {
		return nil, nil, err
	}
	link := &renewing{source: source, cfg: cfg, next: first}
	clients, err := kubernetes.NewForConfigAndClient(cfg, &http.Client{Transport: bounded{monitored{link}}, Timeout: cfg.Timeout})
	if err != nil {
		return nil, nil, err
	}
	return clients, link, probe(ctx, clients)
}

func tuned(cfg *rest.Config) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1 // the server's own fairness decides, not a limit that a full node would hit
	cfg.UserAgent = "nodeshed"
	cfg.ContentType = runtime.ContentTypeProtobuf
	cfg.WarningHandler = rest.NoWarnings{}
	// A dialer of its own gives it its own connections, so it inherits no dead one.
	cfg.Dial = (&net.Dialer{Timeout: probeTimeout, KeepAlive: 30 * time.Second}).DialContext
	return cfg
}

func probe(ctx context.Context, clients kubernetes.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req := clients.Discovery().RESTClient().Get().AbsPath("/version")
	// One request that goes wrong must not cost the caches, or have a removal refused.
	var err error
	_ = wait.ExponentialBackoffWithContext(context.WithoutCancel(ctx), probeBackoff, func(context.Context) (bool, error) {
		err = req.Do(ctx).Error()
		return err == nil || ctx.Err() != nil, nil
	})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%s gave no answer within %s", req.URL().Host, probeTimeout)
	}
	return err
}

// renewing repeats a request that gets a 401, if the source has new credentials for the same server by then.
type renewing struct {
	source Source

	mu   sync.Mutex
	cfg  *rest.Config
	next http.RoundTripper
}

func (r *renewing) current() (*rest.Config, http.RoundTripper) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cfg, r.next
}

func (r *renewing) RoundTrip(req *http.Request) (*http.Response, error) {
	used, next := r.current()
	resp, err := next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusUnauthorized || (req.Body != nil && req.GetBody == nil) {
		return resp, err
	}
	next = r.renew(req.Context(), used)
	if next == nil {
		return resp, nil
	}
	_ = resp.Body.Close()
	req = req.Clone(req.Context())
	if req.GetBody != nil {
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	return next.RoundTrip(req)
}

// renew returns nil if there are no other credentials to try.
func (r *renewing) renew(ctx context.Context, refused *rest.Config) http.RoundTripper {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cfg != refused {
		return r.next // another request has renewed them
	}
	cfg, err := r.source(ctx)
	// Another server needs new caches, so that is left to the next connection.
	if err != nil || cfg.Host != refused.Host || sameCredentials(cfg, refused) {
		return nil
	}
	cfg = tuned(cfg)
	next, err := rest.TransportFor(cfg)
	if err != nil {
		return nil
	}
	r.cfg, r.next = cfg, next
	return next
}

// outdated reports whether the source now leads elsewhere.
func (r *renewing) outdated(ctx context.Context) bool {
	used, _ := r.current()
	cfg, err := r.source(ctx)
	return err == nil && (cfg.Host != used.Host || !bytes.Equal(cfg.CAData, used.CAData))
}

func sameCredentials(a, b *rest.Config) bool {
	return a.BearerToken == b.BearerToken && a.Username == b.Username && a.Password == b.Password && bytes.Equal(a.CertData, b.CertData)
}
