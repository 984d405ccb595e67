package notify

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestTheSecret(t *testing.T) {
	for _, c := range []struct{ url, format, want string }{
		{"\ufeffhttps://example.com/s3cret\r\n", " Slack\n", "{https://example.com/s3cret slack}"},
		{"http://example.com/s3cret", "", "{http://example.com/s3cret json}"},
		{"", "", "the key url"}, {"example.com/s3cret", "", "the key url"}, {"https://s3cret\x7f", "", "the key url"},
		{"https://example.com/s3cret", "teams", "the key format"},
	} {
		w, err := webhookOf(&corev1.Secret{Data: map[string][]byte{"url": []byte(c.url), "format": []byte(c.format)}})
		if got := fmt.Sprint(w); err == nil && got != c.want || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cret")) {
			t.Errorf("%q: %v, %v; want %s", c.url, got, err, c.want)
		}
	}
}

func TestAnswers(t *testing.T) {
	var code int
	var after string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", after)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(code)
	}))
	hook := webhook{url: server.URL + "/s3cret"}
	for _, c := range []struct {
		code        int
		after, want string
	}{{204, "", "sent"}, {302, "", "again in 0s"}, {404, "", "again in 0s"}, {429, "7", "again in 7s"}, {503, "999999", "again in 10m0s"}, {400, "", "dropped"}} {
		code, after = c.code, c.after
		got := "sent"
		if rejected, ok := errors.AsType[*rejection](hook.post(t.Context(), message{})); ok {
			got = map[bool]string{true: "dropped", false: "again in " + rejected.pause.Round(time.Second).String()}[rejected.final()]
		}
		if got != c.want {
			t.Errorf("after %d it is %s, want %s", c.code, got, c.want)
		}
	}
	server.Close()
	if err := hook.post(t.Context(), message{}); err == nil || strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), "127.0.0.1") {
		t.Errorf("a receiver that is down gives %v", err)
	}
}

func TestTextStaysTextInSlack(t *testing.T) {
	m := message{Nodes: []string{"<@U1>"}, Message: strings.Repeat("<&>", 400), Reason: "<!channel> *now*"}.slack()
	for _, block := range append(m.Blocks, slackBlock{Text: slackText{Type: "plain_text", Text: m.Text}}) {
		if text := block.Text; text.Type != "plain_text" || strings.ContainsAny(text.Text, "<>") || len(text.Text) > 3000 || m.Mrkdwn {
			t.Errorf("Slack would format or reject %+v", text)
		}
	}
}
