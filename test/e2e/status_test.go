package e2e

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/bridge/admin"
)

// view returns a route as the status of all instances has it.
func (k *instance) view(route string) admin.Route {
	status, _ := must(admin.NewClient(k.addr, "", false))(k.site.t).Status(k.site.ctx)
	for _, view := range status.Routes {
		if view.Name == route {
			return view
		}
	}
	return admin.Route{}
}

// troubled has a route that flows, with a dead letter, and one that is held at a name in markup.
const troubled = plainRoute + `
    decode: json
  stuck:
    from: {kafka: main, topics: [@in]}
    on_invalid: stop
    to: {stream: STUCK, subject: 'stuck.{header.<img src=x onerror=alert(1)>}'}`

func (s *site) trouble() (first, second *instance, stop func()) {
	feed := s.topic("in", 2, 10)
	s.produce(&kgo.Record{Topic: feed.Topic, Value: []byte("{")})
	first, second = s.start(troubled), s.start(troubled)
	return first, second, s.trickle(feed)
}

func TestStatusAddsUpAllInstances(t *testing.T) {
	s := newSite(t)
	first, second, stop := s.trouble()
	s.until(func() error {
		main := first.view("main")
		return errors.Join(want("owners", len(main.Owners), 2), want("dead letters", main.DeadLetters, 1), want("a rate", main.Rate > 0, true))
	})
	stop()
	s.until(func() error {
		stuck := second.view("stuck")
		return errors.Join(want("lag", int(stuck.Lag), s.ledger.Sent()+1), want("partitions", len(stuck.Partitions), 2), want("state", stuck.State, bridge.Held))
	})
	output, code := s.command("kanat", "status", "-c", s.config(first.addr, troubled))
	_, port, _ := net.SplitHostPort(second.addr)
	s.check(errors.Join(want("exit code", code, 0), contains(output, "ROUTE", "is a dead letter: decode: not JSON", "kanat skip stuck", ":"+port, "nats up, kafka main up")))

	s.natsLink.Cut()
	s.until(func() error {
		return contains(s.operate(troubled, "status --url "+first.addr, 0), "nats DOWN", "does not answer")
	})
	first.Kill()
	s.operate(troubled, "status --url "+first.addr, 1, "no instance answers")
}

func TestStatusPageInABrowser(t *testing.T) {
	s := newSite(t)
	browser := s.browser()
	first, _, stop := s.trouble()
	defer stop()
	must(chromedp.Run(browser, chromedp.Navigate("http://"+first.addr)))(t)
	s.awaitScript(browser, `document.title === "1 of 2 routes held · Kanat"`)
	s.awaitScript(browser, `document.querySelector("tbody b").textContent === "stuck" && document.querySelectorAll("#instances li").length === 2`)
	s.awaitScript(browser, `document.querySelector(".cause").textContent.includes("<img src=x") && !document.querySelector("img")`)
	s.awaitScript(browser, `document.querySelector("[data-is=lags]").getBBox().height > 0 && document.querySelectorAll("tbody:first-of-type .partitions li").length === 2`)
	s.awaitScript(browser, `performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`)
	s.operate(troubled, "pause stuck", 0)
	s.awaitScript(browser, `document.title.startsWith("1 of 2 routes paused")`)
	first.Kill()
	s.awaitScript(browser, `document.title.startsWith("This instance does not answer")`)
}

// browser starts the Chromium that KANAT_TEST_CHROMIUM names.
func (s *site) browser() context.Context {
	path := os.Getenv("KANAT_TEST_CHROMIUM")
	if path == "" {
		s.t.Skip("KANAT_TEST_CHROMIUM is not set")
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, cancel := chromedp.NewContext(ctx)
	s.t.Cleanup(func() { cancel(); stop() })
	return ctx
}

func (s *site) awaitScript(browser context.Context, condition string) {
	s.t.Helper()
	s.until(func() error {
		holds, err := chromedp.Run(browser, chromedp.Evaluate[bool](condition))
		return errors.Join(err, want(condition, holds, true))
	})
}
