package notify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/text"
)

// message is the body in the format json. Its keys are a contract.
type message struct {
	ID          string         `json:"id"`
	Event       v1.NoticeEvent `json:"event"`
	Time        time.Time      `json:"time"`
	Kind        string         `json:"kind"`
	Namespace   string         `json:"namespace"`
	Name        string         `json:"name"`
	Cluster     string         `json:"cluster"`
	Action      string         `json:"action"`
	RequestedBy string         `json:"requestedBy,omitempty"`
	Reason      string         `json:"reason,omitempty"`
	Nodes       []string       `json:"nodes,omitempty"`
	Cause       string         `json:"cause"`
	Message     string         `json:"message"`
	Remedy      string         `json:"remedy,omitempty"`
}

func messageOf(e audit.Entry, n v1.Notice) message {
	return message{ID: n.ID, Event: n.Event, Time: n.Time.UTC(), Kind: e.Kind, Namespace: e.Namespace, Name: e.Name, Cluster: e.Cluster, Action: e.Action,
		RequestedBy: e.RequestedBy, Reason: e.Reason, Nodes: n.Nodes, Cause: n.Cause, Message: n.Message, Remedy: n.Remedy}
}

type slackMessage struct {
	Text   string       `json:"text"`
	Mrkdwn bool         `json:"mrkdwn"`
	Blocks []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Emoji bool   `json:"emoji"`
}

// slackEscaper covers the characters with which Slack's links and mentions are written.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slack uses plain_text blocks, in which Slack formats and links nothing.
func (m message) slack() slackMessage {
	// A block takes 3,000 characters, and escaping can make five of one.
	escape := func(s string) string {
		s = text.Plain(s)
		if len(slackEscaper.Replace(s)) > 3000 {
			s = text.Clip(s, 590)
		}
		return slackEscaper.Replace(s)
	}
	what := map[v1.NoticeEvent]string{v1.NoticeBlocked: "is blocked", v1.NoticeForced: "has forced something", v1.NoticeEnded: "has ended"}[m.Event]
	lines := []string{fmt.Sprintf("%s of %s in cluster %s/%s %s (%s)", m.Action, cmp.Or(text.List(m.Nodes), "no node"), m.Namespace, m.Cluster, what, m.Cause), m.Message}
	if m.Remedy != "" {
		lines = append(lines, "Way out: "+m.Remedy)
	}
	lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s %s, asked for by %s: %s", m.Kind, m.Name, cmp.Or(m.RequestedBy, audit.Unknown), m.Reason), ": "))
	out := slackMessage{Text: escape(lines[0])}
	for _, line := range lines {
		out.Blocks = append(out.Blocks, slackBlock{Type: "section", Text: slackText{Type: "plain_text", Text: escape(cmp.Or(line, "-"))}})
	}
	return out
}

func (m message) body(format string) ([]byte, error) {
	if format == formatSlack {
		return json.Marshal(m.slack())
	}
	return json.Marshal(m)
}
