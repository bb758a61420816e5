package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"kanat/test/rig"
)

const connect = `{"type":"connect","token":%q}`

func TestOnlyAGoodTokenOpensTheGateway(t *testing.T) {
	s := newSite(t)
	d := s.door()
	k := d.open("")
	with := func(change func(*rig.Claims)) string {
		claims := rig.NewClaims("ann")
		change(&claims)
		return must(d.issuer.Sign(claims))(t)
	}
	good, other := strings.Split(d.token("ann"), "."), strings.Split(d.token("bob"), ".")
	publicKeyAsSecret := rig.Issuer{Key: jose.JSONWebKey{Key: must(d.issuer.PEM())(t), Algorithm: "HS256"}}
	for _, token := range []string{
		"", "x.y.z", base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".", good[0] + "." + good[1] + ".",
		good[0] + "." + other[1] + "." + good[2],
		must(must(rig.NewIssuer())(t).Sign(rig.NewClaims("ann")))(t), must(publicKeyAsSecret.Sign(rig.NewClaims("ann")))(t),
		with(func(c *rig.Claims) { c.Expiry = jwt.NewNumericDate(time.Now().Add(-time.Second)) }), with(func(c *rig.Claims) { c.Expiry = nil }),
		with(func(c *rig.Claims) { c.NotBefore = c.Expiry }), with(func(c *rig.Claims) { c.Issuer = "elsewhere" }),
		with(func(c *rig.Claims) { c.Audience = jwt.Audience{"account"} }), with(func(c *rig.Claims) { c.Subject = "" }),
	} {
		d.stranger().say(connect, token).expectEnd("AUTH_FAILED", websocket.StatusPolicyViolation)
	}
	c := d.stranger()
	for _, kind := range []string{"subscribe", "unsubscribe", "publish", "other"} {
		c.say(`{"type":%q,"topic":"out.a"}`, kind).expect("type=error", "code=AUTH_REQUIRED")
	}
	c.say(connect, d.token("ann")).expect("type=ready", "user=ann").say(connect, d.token("bob")).expectEnd("AUTH_FAILED", websocket.StatusPolicyViolation)

	short := with(func(c *rig.Claims) { c.Expiry = jwt.NewNumericDate(time.Now().Add(8 * time.Second)) })
	renewed := d.stranger().say(connect, short).expect("type=ready").say(connect, d.token("ann")).expect("type=ready")
	d.stranger().say(connect, short).expect("type=ready").expectEnd("TOKEN_EXPIRED", websocket.StatusPolicyViolation)
	renewed.say(`{"type":"subscribe","topic":"out.a"}`).expect("type=subscribed")
	s.check(want("a token in the log", strings.Contains(k.Output(), good[1]), false))
}

func TestKeysFromAnAddressRotateAndOutlastIt(t *testing.T) {
	s := newSite(t)
	d := s.door()
	var served atomic.Pointer[jose.JSONWebKeySet]
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if set := served.Load(); set == nil || json.NewEncoder(w).Encode(set) != nil {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer web.Close()
	d.keys = "jwks_url: " + web.URL
	k := d.open("")
	awaitAnswer := func(token, code string) {
		s.until(func() error { return want("code", d.stranger().say(connect, token).next().Get("code").Str, code) })
	}
	d.stranger().say(connect, d.token("ann")).expectEnd("UNAVAILABLE", websocket.StatusTryAgainLater)
	k.awaitLog("gateway.jwt.jwks_url: it answered 502")

	// Keycloak lists a key for encryption beside the one for signatures.
	old := d.token("ann")
	next := rig.Issuer{Key: jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, 2048))(t), KeyID: "next", Algorithm: "RS256", Use: "enc"}}
	fresh := must(next.Sign(rig.NewClaims("ann")))(t)
	served.Store(&jose.JSONWebKeySet{Keys: []jose.JSONWebKey{next.Key.Public(), d.issuer.Key.Public()}})
	awaitAnswer(old, "")
	awaitAnswer(fresh, "AUTH_FAILED")
	next.Key.Use = "sig"
	served.Store(&jose.JSONWebKeySet{Keys: []jose.JSONWebKey{next.Key.Public()}})
	awaitAnswer(fresh, "")
	awaitAnswer(old, "AUTH_FAILED")
	served.Store(nil)
	awaitAnswer(old, "UNAVAILABLE")
	d.stranger().say(connect, fresh).expect("type=ready")
}

func TestTheACLDeniesByDefaultAndReloads(t *testing.T) {
	s := newSite(t)
	d := s.door()
	k := s.start(plainRoute)
	k.awaitLog("kanat started")
	k.rewrite(d.beside(plainRoute))
	k.awaitLog("gateway started")
	ann, viewer, nobody := d.enter("ann"), d.enter("eve", "viewer"), d.enter("*", "admin")
	for _, topic := range []string{">", "*.a", "out.>", "out.a.b", "in.bob.x", "in.*.x", "kanat.dead.>", "$JS.API.>", "$KV.KANAT_STATE.>", "_INBOX.>"} {
		ann.say(`{"type":"subscribe","topic":%q}`, topic).expect("code=ACL_DENIED", "topic="+topic)
		ann.say(`{"type":"publish","topic":%q,"messageId":"m","payload":1}`, topic).expect("code=ACL_DENIED", "topic="+topic)
	}
	for _, frame := range []string{
		`{"type":"subscribe","topic":"out.a b"}`, `{"type":"subscribe","topic":"in.ann.x\r\nPUB a"}`, `{"type":"subscribe"}`, `{"type":"subscribe","topic":"out.a","after":-1}`, `[`,
		`{"type":"publish","topic":"in.ann.*","messageId":"m","payload":1}`, `{"type":"publish","topic":"in.ann.x","payload":1}`, `{"type":"publish","topic":"in.ann.x","messageId":"m"}`,
		`{"type":"subscribe","topic":"out.` + strings.Repeat("x", 5000) + `"}`,
	} {
		ann.say("%s", frame).expect("code=BAD_FRAME")
	}
	const subscribe = `{"type":"subscribe","topic":"out.a"}`
	nobody.say(subscribe).expect("code=ACL_DENIED")
	viewer.say(`{"type":"publish","topic":"out.a","messageId":"m","payload":1}`).expect("code=ACL_DENIED").say(subscribe).expect("type=subscribed")
	ann.say(subscribe).expect("type=subscribed")

	d.acl = `[{roles: [admin, viewer], read: [out.a]}, {users: "*", write: ["in.{user}"]}]`
	k.rewrite(d.beside(plainRoute))
	ann.expect("code=ACL_DENIED", "topic=out.a")
	nobody.say(subscribe).expect("type=subscribed")
	must(s.nats.JS.Publish(s.ctx, "out.a", []byte("1")))(t)
	viewer.expect("type=message")
	// A user's name is one token, whatever is in it.
	nobody.expect("type=message").say(`{"type":"publish","topic":"in.ann","messageId":"m","payload":1}`).expect("code=ACL_DENIED")
	ann.say(`{"type":"publish","topic":"in.ann","messageId":"m","payload":1}`).expect("status=ok")

	s.file("other.pem", string(must(must(rig.NewIssuer())(t).PEM())(t)))
	d.keys = "key_file: other.pem"
	k.rewrite(d.beside(plainRoute))
	ann.expectEnd("AUTH_FAILED", websocket.StatusPolicyViolation)
	k.rewrite(plainRoute)
	s.until(func() error { _, _, err := d.dial(); return want("the gateway is gone", err != nil, true) })
}

func TestEachLimitOfTheGateway(t *testing.T) {
	s := newSite(t)
	d, p := s.door(), newPKI(t)
	d.more = fmt.Sprintf(", tls: {cert_file: %q, key_file: %q}, origins: ['https://*.plant.example']", p.path("server.pem"), p.path("server.key")) +
		", limits: {frame_size: 2KiB, publish_rate: 1, subscriptions: 2, connections: 2, auth_timeout: 5s}"
	d.dialing = websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: p.config(t)}}, HTTPHeader: http.Header{}}
	k := d.open("")
	k.awaitMetric(int(p.expires.Unix()), "kanat_certificate_expiry_timestamp_seconds", `name="gateway/server"`)
	refusal := func() int { _, status, _ := d.dial(); return status }
	for _, origin := range []string{"http://hmi.plant.example", "https://hmi.plant.example.evil.example", "null"} {
		d.dialing.HTTPHeader.Set("Origin", origin)
		s.check(want(origin, refusal(), http.StatusForbidden))
	}
	k.awaitMetric(0, "kanat_gateway_connections")
	d.dialing.HTTPHeader.Set("Origin", "https://hmi.plant.example")
	c, silent := d.enter("ann"), d.stranger()
	s.check(want("a third connection", refusal(), http.StatusServiceUnavailable))
	silent.expectEnd("AUTH_TIMEOUT", websocket.StatusPolicyViolation)

	const subscribe = `{"type":"subscribe","topic":"out.%d"}`
	c.say(subscribe, 1).expect("type=subscribed").say(subscribe, 2).expect("type=subscribed").say(subscribe, 2).expect("type=subscribed")
	c.say(subscribe, 3).expect("code=SUBSCRIPTION_LIMIT").say(`{"type":"unsubscribe","topic":"out.1"}`).expect("type=unsubscribed").say(subscribe, 3).expect("type=subscribed")

	answers := map[string]int{}
	for i := range 50 {
		frame := c.say(`{"type":"publish","topic":"in.ann.x","messageId":"%d","payload":1}`, i).next(fmt.Sprint("messageId=", i))
		answers[frame.Get("status").Str+frame.Get("code").Str]++
	}
	s.check(errors.Join(want("stored", s.stored("IN"), answers["ok"]), want("refused", answers["RATE_LIMITED"], 50-answers["ok"]), want("some of each", len(answers), 2)))
	c.say(`{"type":"?"}%2036s`, "").expect("code=BAD_FRAME").say(`{"type":"?"}%2037s`, "").expectEnd("FRAME_TOO_LARGE", websocket.StatusMessageTooBig)
}

func TestTheGatewayRunsOnThePrintedRights(t *testing.T) {
	s := newGuardedSite(t, "")
	d := s.door()
	s.permit(s.operate(d.beside(""), "permissions", 0))
	k := d.open("")
	c := d.enter("ann").say(`{"type":"publish","topic":"in.ann.x","messageId":"m","payload":1}`).expect("status=ok")
	c.say(`{"type":"subscribe","topic":"in.ann.>","after":0}`).expect("type=subscribed").expect("messageId=m")
	c.say(`{"type":"unsubscribe","topic":"in.ann.>"}`).expect("type=unsubscribed")
	s.until(func() error { return want("consumers", must(s.nats.State(s.ctx, "IN"))(t).Consumers, 0) })
	s.check(want("a denial", strings.Contains(k.Output(), "denies"), false))
}
