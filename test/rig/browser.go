package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// Chromium returns the browser's path, or nothing if there is none.
func Chromium() string {
	for _, name := range []string{cmp.Or(os.Getenv("NODESHED_CHROMIUM"), "chromium"), "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// Browser is a headless Chromium.
type Browser struct{ ctx context.Context }

// NewBrowser starts one for the length of a test, or skips the test if there is none and may be none.
func NewBrowser(t testing.TB) Browser {
	t.Helper()
	path := Chromium()
	if path == "" && os.Getenv("NODESHED_NO_SKIP") != "" {
		t.Fatal("there is no Chromium, and NODESHED_NO_SKIP is set")
	} else if path == "" {
		t.Skip("there is no Chromium")
	}
	opts := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		opts = append(opts, chromedp.NoSandbox) // it will not start as root otherwise
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), opts...)
	t.Cleanup(stop)
	ctx, stop := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	Check(t, chromedp.Do(ctx))
	return Browser{ctx}
}

// Dashboard is a running `nodeshed ui`.
type Dashboard struct {
	*Running
	// Link is what it printed, and Origin the start of that.
	Link, Origin string
}

// StartDashboard runs one until the test ends.
func (s *Sandbox) StartDashboard(t testing.TB, args ...string) Dashboard {
	t.Helper()
	d := Dashboard{Running: s.launchFor(time.Hour, s.Kubeconfig(), "", "nodeshed", append([]string{"ui"}, args...)...)}
	t.Cleanup(d.Stop)
	Eventually(t, "the dashboard's link", func() error { return Unless(strings.HasSuffix(d.Printed(), "\n"), "it said %q", d.Progress()) })
	d.Link = strings.TrimSpace(d.Printed())
	d.Origin, _, _ = strings.Cut(d.Link, "/?")
	return d
}

// Stop ends it.
func (d Dashboard) Stop() {
	_ = d.Process.Kill()
	d.Result()
}

// Post sends a form as the dashboard's own pages would, with no browser.
func (d Dashboard) Post(t testing.TB, path string, form url.Values) (status int, body string) {
	t.Helper()
	welcome := Must(http.Get(d.Link))(t) //nolint:bodyclose // on the next line
	Check(t, welcome.Body.Close())
	req := Must(http.NewRequest(http.MethodPost, d.Origin+path, strings.NewReader(form.Encode())))(t)
	req.Header.Set("Origin", d.Origin)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.AddCookie(welcome.Cookies()[0])
	resp, err := http.DefaultClient.Do(req)
	Check(t, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(Must(io.ReadAll(resp.Body))(t))
}

// Confirm asks for a plan, and confirms whatever that shows.
func (d Dashboard) Confirm(t testing.TB, cluster string, form url.Values) (status int, body string) {
	t.Helper()
	_, plan := d.Post(t, cluster+"/plan", form)
	_, shown, _ := strings.Cut(plan, `name="shown" value="`)
	shown, _, _ = strings.Cut(shown, `"`)
	form.Set("shown", shown)
	return d.Post(t, cluster+"/run", form)
}

// Page is a browser window. It acts with the mouse and the keyboard, as a person does.
type Page struct {
	T      testing.TB
	ctx    context.Context
	origin string
}

// Open follows a dashboard's link in a window of its own. An error in the page's scripts, or a breach of its content policy, fails the test.
func (b Browser) Open(t testing.TB, link string) *Page {
	t.Helper()
	// Windows of one profile share six connections to a host, and each live page keeps one.
	ctx, stop := chromedp.NewContext(b.ctx, chromedp.WithNewWindow(true), chromedp.WithNewBrowserContext())
	p := &Page{T: t, ctx: ctx}
	p.origin, _, _ = strings.Cut(link, "/?")
	Check(t, chromedp.Do(ctx))
	messages, heard := chromedp.Console(ctx), make(chan []string, 1)
	go func() {
		var all []string
		for m, err := range messages {
			if said := fmt.Sprintf("%+v", m); err == nil && !strings.Contains(said, "Failed to load resource") {
				all = append(all, said)
			}
		}
		heard <- all
	}()
	t.Cleanup(func() {
		stop()
		if all := <-heard; len(all) > 0 {
			t.Errorf("the page's console has %q", all)
		}
	})
	p.Resize(1280, 900)
	p.do(chromedp.Navigate(link))
	p.See("#connection", "Live")
	return p
}

func (p *Page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.T.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, Patience)
	defer cancel()
	Check(p.T, chromedp.Do(ctx, steps...))
}

// Resize sets the size of the viewport.
func (p *Page) Resize(width, height int64) { p.do(chromedp.EmulateViewport(width, height)) }

// Load goes to a path.
func (p *Page) Load(path string) { p.T.Helper(); p.do(chromedp.Navigate(p.origin + path)) }

// Go loads a path, and waits until the page is live.
func (p *Page) Go(path string) {
	p.T.Helper()
	p.Load(path)
	p.See("#connection", "Live")
}

// Eval returns the value of a script, as JSON would print it. A promise is awaited.
func (p *Page) Eval(script string) string {
	p.T.Helper()
	return Must(p.eval(script))(p.T)
}

func (p *Page) eval(script string) (string, error) {
	ctx, cancel := context.WithTimeout(p.ctx, Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[string]("(async () => String(await ("+script+")))()", chromedp.EvalAwaitPromise))
}

// Find is the script for the first element that a selector matches.
func Find(selector string) string {
	quoted, _ := json.Marshal(selector) // a string cannot fail
	return "document.querySelector(" + string(quoted) + ")"
}

// Until waits for a script to be true.
func (p *Page) Until(script string) {
	p.T.Helper()
	Eventually(p.T, script, func() error {
		is, err := p.eval("Boolean(" + script + ") || document.body.innerText")
		return cmp.Or(err, Unless(is == "true", "the page has:\n%s", is))
	})
}

// See waits until an element is shown with each of these parts in its text.
func (p *Page) See(selector string, parts ...string) {
	p.T.Helper()
	list := Must(json.Marshal(append([]string{}, parts...)))(p.T)
	p.Until(fmt.Sprintf("(e => e?.checkVisibility() && %s.every(part => e.textContent.includes(part)))(%s)", list, Find(selector)))
}

// Click waits until an element is on, and can be hit, and then clicks it.
func (p *Page) Click(selector string) {
	p.T.Helper()
	// The page is live, so an element may move between the aim and the click. A miss is swallowed, and made again.
	Eventually(p.T, "a click on "+selector, func() error {
		at, err := p.eval(fmt.Sprintf(`(e => {
			if (!e || e.ariaDisabled === "true" || e.closest("[inert]") || document.getElementById("connection").textContent === "Connecting") return document.body.innerText;
			e.scrollIntoView({block: "center"});
			const box = e.getBoundingClientRect();
			sessionStorage.hit = false;
			addEventListener("click", (click) => {
				sessionStorage.hit = e.contains(click.target) && e.ariaDisabled !== "true";
				if (sessionStorage.hit !== "true") { click.stopImmediatePropagation(); click.preventDefault(); }
			}, {capture: true, once: true});
			return (box.x + box.width / 2) + " " + (box.y + box.height / 2);
		})(%s)`, Find(selector)))
		var x, y float64
		if _, scanErr := fmt.Sscanf(at, "%g %g", &x, &y); err != nil || scanErr != nil {
			return cmp.Or(err, fmt.Errorf("it is missing or off in:\n%s", at))
		}
		p.do(chromedp.MouseClickXY(x, y))
		var hit string
		Eventually(p.T, "the page to answer", func() (err error) { hit, err = p.eval("sessionStorage.hit"); return err })
		return Unless(hit == "true", "the click missed")
	})
}

// Press sends keys to whatever has the focus.
func (p *Page) Press(keys string) { p.T.Helper(); p.do(chromedp.KeyEvent(keys)) }

// Type replaces the text of a field.
func (p *Page) Type(selector, text string) {
	p.T.Helper()
	p.Click(selector)
	p.Eval(Find(selector) + ".select()")
	p.Press(text)
}

// Choose picks an option. A headless browser does not draw the list, so this sets it as the list would.
func (p *Page) Choose(selector, value string) {
	p.T.Helper()
	p.See(selector)
	p.Eval(fmt.Sprintf(`(e => { e.value = %q; e.dispatchEvent(new Event("input", {bubbles: true})); })(%s)`, value, Find(selector)))
}

// Screenshot writes the viewport to a PNG file.
func (p *Page) Screenshot(file string) {
	p.T.Helper()
	Check(p.T, os.WriteFile(file, Must(chromedp.Run(p.ctx, chromedp.CaptureScreenshot()))(p.T), 0o644))
}
