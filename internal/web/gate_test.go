package web

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheGate(t *testing.T) {
	const host, own = "127.0.0.1:8080", "http://127.0.0.1:8080"
	address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8080}
	g, earlier := newGate(address), newGate(address)
	const inside = http.StatusTeapot
	handler := g.guard(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(inside) }))
	for name, c := range map[string]struct {
		request, host, origin, cookie string
		want                          int
	}{
		"the link":                       {"GET /?token=" + g.token, host, "", "", http.StatusOK},
		"an earlier launch's link":       {"GET /?token=" + earlier.token, host, "", "", http.StatusUnauthorized},
		"an empty token":                 {"GET /?token=", host, "", "", http.StatusUnauthorized},
		"the token on another path":      {"POST /clusters/a/b/run?token=" + g.token, host, own, "", http.StatusUnauthorized},
		"an asset without the cookie":    {"GET /assets/main.js", host, "", "", http.StatusUnauthorized},
		"the token as the cookie":        {"GET /", host, "", g.token, http.StatusUnauthorized},
		"an earlier launch's cookie":     {"GET /", host, "", earlier.cookie.Value, http.StatusUnauthorized},
		"the cookie":                     {"GET /", host, "", g.cookie.Value, inside},
		"a forwarded port":               {"POST /x", "localhost:9", "http://localhost:9", g.cookie.Value, inside},
		"IPv6":                           {"GET /", "[::1]:8080", "", g.cookie.Value, inside},
		"another name for this host":     {"GET /", "rebound.example:8080", "", g.cookie.Value, http.StatusForbidden},
		"the link under another name":    {"GET /?token=" + g.token, "127.0.0.1.example", "", "", http.StatusForbidden},
		"a post from its own page":       {"POST /x", host, own, g.cookie.Value, inside},
		"a post from nowhere":            {"POST /x", host, "", g.cookie.Value, http.StatusForbidden},
		"a post from another local port": {"POST /x", host, "http://127.0.0.1:3000", g.cookie.Value, http.StatusForbidden},
		"a read from another site":       {"GET /", host, "https://other.example", g.cookie.Value, http.StatusForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			method, target, _ := strings.Cut(c.request, " ")
			r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
			r.Host = c.host
			r.Header.Set("Origin", c.origin)
			if c.cookie != "" {
				r.AddCookie(&http.Cookie{Name: g.cookie.Name, Value: c.cookie})
			}
			handler.ServeHTTP(w, r)
			if given := w.Header().Get("Set-Cookie"); w.Code != c.want || (given != "") != (c.want == http.StatusOK) {
				t.Errorf("got %d and the cookie %q, want %d", w.Code, given, c.want)
			} else if given != "" && !strings.HasSuffix(given, "HttpOnly; SameSite=Strict") {
				t.Errorf("the cookie is %q", given)
			}
			if policy := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
				t.Errorf("the content policy is %q", policy)
			}
		})
	}
}

func TestItListensOnlyOnLoopback(t *testing.T) {
	for address, ok := range map[string]bool{"127.0.0.1:0": true, "localhost:80": true, "[::1]:80": true, ":80": false, "0.0.0.0:80": false, "example.com:80": false, "8080": false} {
		if err := (Options{Listen: address}).Check(); (err == nil) != ok {
			t.Errorf("%s: got %v", address, err)
		}
	}
}
