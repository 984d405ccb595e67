package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	formatJSON  = "json"
	formatSlack = "slack"
	// longestPause bounds what a receiver can ask for with Retry-After.
	longestPause = 10 * time.Minute
)

// webhook is a receiver. Its address is a credential, so no error here quotes it or any part of it.
type webhook struct{ url, format string }

func webhookOf(secret *corev1.Secret) (webhook, error) {
	value := func(key string) string {
		return strings.TrimSpace(strings.TrimPrefix(string(secret.Data[key]), "\ufeff"))
	}
	w := webhook{url: value("url"), format: cmp.Or(strings.ToLower(value("format")), formatJSON)}
	if u, err := url.Parse(w.url); err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return w, fmt.Errorf("the key url of Secret %s is missing, or is no http or https address", secret.Name)
	}
	if w.format != formatJSON && w.format != formatSlack {
		return w, fmt.Errorf("the key format of Secret %s is neither slack nor json", secret.Name)
	}
	return w, nil
}

// rejection is an answer other than a success.
type rejection struct {
	code  int
	pause time.Duration
}

func (r *rejection) Error() string { return fmt.Sprintf("the receiver answered %d", r.code) }

// final reports whether the fault is in this one message, so that sending it again would only hold up the others.
func (r *rejection) final() bool {
	return r.code == http.StatusBadRequest || r.code == http.StatusRequestEntityTooLarge || r.code == http.StatusUnprocessableEntity
}

// A redirect would turn the POST into a GET, whose success says nothing.
var httpClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (w webhook) post(ctx context.Context, m message) error {
	body, err := m.body(w.format)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return withoutAddress(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "nodeshed")
	resp, err := httpClient.Do(req)
	if err != nil {
		return withoutAddress(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return nil
	}
	rejected, after := &rejection{code: resp.StatusCode}, resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(after, 10, 32); err == nil {
		rejected.pause = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		rejected.pause = time.Until(at)
	}
	rejected.pause = min(rejected.pause, longestPause)
	return rejected
}

func withoutAddress(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the receiver did not answer in time")
	case errors.As(err, new(*net.DNSError)):
		return errors.New("the receiver's name does not resolve")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("the receiver's certificate is not trusted")
	}
	return errors.New("the connection to the receiver failed")
}
