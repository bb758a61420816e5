package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/coder/websocket"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/test/rig"
)

const browserRoutes = plainRoute + "\n  back: {from: {stream: IN}, to: {kafka: main, topic: @clicks}}"

const chatPage = `<script>
const frames = [], socket = new WebSocket("ws://%s"), send = (frame) => socket.send(JSON.stringify(frame));
socket.onopen = () => send({type: "setup", token: %q});
socket.onmessage = ({data}) => {
  const frame = JSON.parse(data);
  frames.push(frame);
  if (frame.type === "ready") send({type: "subscribe", topic: "out.*"});
  if (frame.type === "message") {
    document.title = frame.payload.text;
    for (const messageId of ["one", "one", "two"]) send({type: "publish", topic: "in.ann.clicks", messageId, payload: {saw: frame.seqNo, messageId}});
  }
};
</script>`

func TestAPageGetsARecordAndItsPublishReachesKafkaOnce(t *testing.T) {
	s := newSite(t)
	browser, d := s.browser(), s.door()
	serve := func() string {
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, fmt.Sprintf(chatPage, d.addr, d.token("ann")))
		}))
		t.Cleanup(web.Close)
		return web.URL
	}
	ours, theirs := serve(), serve()
	feed, clicks := s.topic("in", 1, 1), s.topic("clicks", 1, 0)
	d.more = fmt.Sprintf(", origins: [%q]", ours+"/")
	k := d.open(browserRoutes)

	must(chromedp.Run(browser, chromedp.Navigate(theirs)))(t)
	s.awaitScript(browser, `socket.readyState === WebSocket.CLOSED && frames.length === 0`)
	k.awaitLog("gateway.origins")
	must(chromedp.Run(browser, chromedp.Navigate(ours)))(t)
	s.awaitScript(browser, `frames.some((f) => f.type === "subscribed")`)
	s.produce(&kgo.Record{Topic: feed.Topic, Key: []byte("kiln"), Value: []byte(`{"text":"Печь 1"}`)})
	s.awaitScript(browser, `document.title === "Печь 1" && frames.filter((f) => f.type === "ack").map((f) => f.status).join() === "ok,duplicate,ok"`)
	s.until(func() error {
		var got []string
		err := kafka.ReadTopic(s.ctx, clicks.Topic, func(r *kgo.Record) { got = append(got, string(r.Value)+" "+headerOf(r, "Kanat-User")) })
		return errors.Join(err, want("records", strings.Join(got, ", "), `{"saw":1,"messageId":"one"} ann, {"saw":1,"messageId":"two"} ann`))
	})
}

func TestAClientThatMovesBetweenInstancesMissesNothing(t *testing.T) {
	s := newSite(t)
	feed, first, second := s.topic("in", 3, 20), s.door(), s.door()
	first.issuer = second.issuer
	leaving := first.open(plainRoute)
	second.open(plainRoute)
	var heard [][]byte
	keep := func(payload []byte) { heard = append(heard, payload) }

	c := first.enter("ann").say(`{"type":"subscribe","topic":"out.*"}`).expect("type=subscribed", "topic=out.*", "seqNo=0")
	s.send(feed, 100)
	seq := c.hear(100, keep)
	leaving.stop()
	c.expect("code=GOING_AWAY")

	// So far behind that it must catch up alone, while more comes and NATS goes away for a moment.
	s.send(feed, 12_000)
	s.awaitStored(12_100)
	watcher := second.enter("eve", "viewer").say(`{"type":"subscribe","topic":"out.*"}`).expect("seqNo=12100")
	stop := s.trickle(feed)
	c = second.enter("ann").say(`{"type":"subscribe","topic":"out.*","after":%d}`, seq).expect("type=subscribed")
	c.hear(6000, keep)
	s.natsLink.Cut()
	s.check(s.natsLink.Open())
	c.hear(6100, keep)
	stop()
	c.hear(s.ledger.Sent()-len(heard), keep)
	audit := s.ledger.Audit()
	for _, payload := range heard {
		audit.Observe(payload)
	}
	s.check(want(audit.String(), audit.Clean(), true))
	for seq := 12_101; seq <= s.ledger.Sent(); seq++ {
		watcher.expect(fmt.Sprint("seqNo=", seq))
	}
	// Once it has caught up, the two share one consumer.
	s.until(func() error { return want("consumers", must(s.nats.State(s.ctx, "OUT"))(t).Consumers, 1) })
	c.say(`{"type":"unsubscribe","topic":"out.*"}`).expect("type=unsubscribed", "topic=out.*")
	s.send(feed, 1)
	watcher.expect("type=message")
	c.say(`{"type":"?"}`).expect("code=BAD_FRAME")
}

func TestPayloadsOfEveryKindReachAClient(t *testing.T) {
	s := newSite(t)
	feed, d := s.topic("in", 1, 1), s.door()
	d.open(plainRoute)
	c := d.enter("ann").say(`{"type":"subscribe","topic":"out.*"}`).expect("type=subscribed")
	for _, value := range [][]byte{[]byte(`{"big": 9007199254740993}`), []byte("</script>\n"), {0xff, 0}, {}, nil} {
		s.produce(&kgo.Record{Topic: feed.Topic, Key: []byte("k"), Value: value})
	}
	s.check(want("has an id", c.next("topic=out.k", "subscription=out.*", "seqNo=1", "encoding=", `payload={"big":9007199254740993}`).Get("messageId").Str != "", true))
	c.expect("encoding=text", "payload=</script>\n").expect("encoding=base64", "payload=/wA=").expect("encoding=text", "payload=").expect("encoding=tombstone")
}

func TestAPublishIsAcknowledgedOnlyOnceStoredAndOncePerUser(t *testing.T) {
	s := newSite(t)
	d := s.door()
	k := d.open("")
	ann, bob := d.enter("ann"), d.enter("bob")
	const publish = `{"type":"publish","topic":"in.%s.x","messageId":%q,"payload":%s}`
	ann.say(publish, "ann", "m", `{"a":1}`).expect("type=ack", "messageId=m", "status=ok", "seqNo=1")
	bob.say(publish, "bob", "m", `2`).expect("status=ok", "seqNo=2")
	d.enter("ann").say(publish, "ann", "m", `3`).expect("status=duplicate", "seqNo=1")
	// A header would make these one.
	ann.say(publish, "ann", "a\r\nb", `4`).expect("status=ok").say(publish, "ann", "a  b", `5`).expect("status=ok")

	filter, _ := drop(isAck)
	s.natsLink.Filter(filter)
	ann.say(publish, "ann", "unheard", `6`).expect("code=UNAVAILABLE", "messageId=unheard")
	s.natsLink.Filter(nil)
	ann.say(publish, "ann", "unheard", `6`).expect("status=duplicate", "seqNo=5")
	s.check(d.enter("ann").say(publish, "ann", "parting", `7`).Close(websocket.StatusNormalClosure, ""))

	ann.say(`{"type":"subscribe","topic":"in.ann.>","after":1}`).expect("type=subscribed")
	ann.expect("messageId=a\r\nb", "payload=4").expect("payload=5").expect("payload=6").expect("payload=7")
	k.awaitMetric(2, "kanat_gateway_publishes_total", `status="duplicate"`)

	must(s.nats.JS.UpdateStream(s.ctx, jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}, MaxMsgSize: 500}))(t)
	bob.say(publish, "bob", "large", `"`+strings.Repeat("x", 500)+`"`).expect("code=REJECTED", "messageId=large")
}

func TestAClientIsToldWhatTheStreamNoLongerHas(t *testing.T) {
	s := newSite(t)
	d := s.door()
	d.open("")
	c := d.enter("ann").say(`{"type":"subscribe","topic":"out.a","after":7}`).expect("code=REJECTED", "topic=out.a")
	for range 10 {
		must(s.nats.JS.Publish(s.ctx, "out.a", []byte("1")))(t)
	}
	s.check(must(s.nats.JS.Stream(s.ctx, "OUT"))(t).Purge(s.ctx, jetstream.WithPurgeSequence(10)))
	c.say(`{"type":"subscribe","topic":"out.a","after":3}`).expect("type=subscribed").expect("code=GAP", "topic=out.a").expect("seqNo=10")
	c.say(`{"type":"subscribe","topic":"out.a","after":9}`).expect("type=subscribed").expect("type=message", "seqNo=10")
	c.say(`{"type":"subscribe","topic":"out.a","after":0}`).expect("type=subscribed").expect("type=message", "seqNo=10")

	s.check(s.nats.JS.DeleteStream(s.ctx, "OUT"))
	c.expect("code=REJECTED", "topic=out.a").say(`{"type":"subscribe","topic":"out.a"}`).expect("type=subscribed", "seqNo=0")
	must(s.nats.JS.Publish(s.ctx, "out.a", []byte("1")))(t)
	c.expect("type=message", "seqNo=1")
}

func TestTheGatewayNeverEmptiesAWorkQueue(t *testing.T) {
	s := newSite(t)
	d := s.door()
	s.stream(func(c *jetstream.StreamConfig) { c.Retention = jetstream.WorkQueuePolicy })
	d.open("")
	d.enter("ann").say(`{"type":"subscribe","topic":"out.a"}`).expect("code=REJECTED")
	s.operate(d.beside(""), "check --connect", 1, "(gateway)", "removes what is read")
}

func TestASlowClientIsClosedAndDelaysNoOther(t *testing.T) {
	s := newSite(t)
	d := s.door()
	d.more = ", limits: {write_timeout: 3s}"
	k := d.open("")
	const subscribe = `{"type":"subscribe","topic":"out.*"}`
	slow, quick := d.enter("ann").say(subscribe).expect("type=subscribed"), d.enter("bob").say(subscribe).expect("type=subscribed")
	feed := &rig.Feed{Ledger: rig.NewLedger(100_000), Topic: "out", Partitions: 1, Keys: 5}
	for range 20 {
		s.check(feed.Publish(s.ctx, s.nats.JS, 10))
		quick.hear(10, func([]byte) {})
	}
	k.awaitLog("does not take what it is sent")
	for seq := 1; ; seq++ {
		if frame := slow.next(); frame.Get("seqNo").Int() != int64(seq) {
			s.check(want("the reason", frame.Get("code").Str, "SLOW_CLIENT"))
			break
		}
	}
	_, err := slow.read()
	s.check(want("status", websocket.CloseStatus(err), websocket.StatusTryAgainLater))
	k.awaitMetric(1, "kanat_gateway_connections")
}
