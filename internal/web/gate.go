package web

import (
	"crypto/rand"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// gate lets in only the browsers that have opened this launch's link.
type gate struct {
	address, token string
	// A browser sends a cookie to every port of a host, so each launch has a name of its own.
	cookie http.Cookie
}

func newGate(address net.Addr) *gate {
	_, port, _ := net.SplitHostPort(address.String())
	return &gate{address: address.String(), token: rand.Text(),
		cookie: http.Cookie{Name: "nodeshed-" + port, Value: rand.Text(), Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode}}
}

func (g *gate) link() string { return "http://" + g.address + "/?token=" + g.token }

func loopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func (g *gate) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for key, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(key, value)
		}
		origin, reads := r.Header.Get("Origin"), r.Method == http.MethodGet || r.Method == http.MethodHead
		cookie, err := r.Cookie(g.cookie.Name)
		switch {
		// Any port will do, for a forwarded one. Another name could be one that a foreign site has pointed here.
		case !loopback((&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "The dashboard answers only to a loopback address.", http.StatusForbidden)
		case reads && r.URL.Path == "/" && same(r.URL.Query().Get("token"), g.token):
			http.SetCookie(w, &g.cookie)
			// Not a redirect: that would keep the cookie back if the link was followed from another site.
			w.Header().Set("Refresh", "0; url=/")
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			_ = welcome().Render(r.Context(), w)
		case err != nil || !same(cookie.Value, g.cookie.Value):
			http.Error(w, "Open the link that `nodeshed ui` printed. Each launch has a new one.", http.StatusUnauthorized)
		case origin != "http://"+r.Host && (origin != "" || !reads):
			http.Error(w, "The request did not come from the dashboard's own pages.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}
