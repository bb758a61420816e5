package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"kanat/test/rig"
)

const usualACL = `[{roles: [viewer], read: ["out.>"]}, {users: [ann, bob], read: ["out.*", "in.{user}.>"], write: ["in.{user}.>"]}]`

// door is a gateway's side of a site.
type door struct {
	*site
	issuer *rig.Issuer
	addr   string
	// These go into the gateway's section.
	keys, acl, more string
	dialing         websocket.DialOptions
}

func (s *site) door() *door {
	d := &door{site: s, issuer: must(rig.NewIssuer())(s.t), addr: rig.FreeAddress(), keys: "key_file: jwt.pem", acl: usualACL}
	s.file("jwt.pem", string(must(d.issuer.PEM())(s.t)))
	return d
}

// beside returns routes with the gateway after them.
func (d *door) beside(routes string) string {
	return fmt.Sprintf("%s\nstreams: {OUT: {subjects: ['out.>']}, IN: {subjects: ['in.>']}}\ngateway: {listen: %q, jwt: {%s, issuer: rig, audience: kanat}, acl: %s%s}",
		routes, d.addr, d.keys, d.acl, d.more)
}

func (d *door) open(routes string) *instance {
	k := d.start(d.beside(routes))
	k.awaitLog("gateway started")
	return k
}

func (d *door) token(user string, roles ...string) string {
	return must(d.issuer.Sign(rig.NewClaims(user, roles...)))(d.t)
}

func (d *door) dial() (*client, int, error) {
	scheme := "ws://"
	if d.dialing.HTTPClient != nil {
		scheme = "wss://"
	}
	conn, response, err := websocket.Dial(d.ctx, scheme+d.addr, &d.dialing) //nolint:bodyclose // Dial closes it
	if err != nil && response != nil {
		return nil, response.StatusCode, err
	} else if err != nil {
		return nil, 0, err
	}
	d.t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	return &client{conn, d.site}, http.StatusSwitchingProtocols, nil
}

func (d *door) stranger() *client {
	d.t.Helper()
	c, _, err := d.dial()
	d.check(err)
	return c
}

func (d *door) enter(user string, roles ...string) *client {
	d.t.Helper()
	return d.stranger().say(`{"type":"connect","token":%q}`, d.token(user, roles...)).expect("type=ready")
}

// client is a WebSocket client of the gateway.
type client struct {
	*websocket.Conn
	site *site
}

func (c *client) say(format string, args ...any) *client {
	c.site.t.Helper()
	c.site.check(c.Write(c.site.ctx, websocket.MessageText, fmt.Appendf(nil, format, args...)))
	return c
}

func (c *client) read() (gjson.Result, error) {
	ctx, cancel := context.WithTimeout(c.site.ctx, patience)
	defer cancel()
	_, text, err := c.Read(ctx)
	return gjson.ParseBytes(text), err
}

// next reads a frame, which must have the fields, each written as name=value.
func (c *client) next(fields ...string) gjson.Result {
	c.site.t.Helper()
	frame := must(c.read())(c.site.t)
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		c.site.check(want(fmt.Sprintf("%s in %.300s", name, frame.Raw), frame.Get(name).String(), value))
	}
	return frame
}

func (c *client) expect(fields ...string) *client {
	c.site.t.Helper()
	c.next(fields...)
	return c
}

func (c *client) expectEnd(code string, status websocket.StatusCode) {
	c.site.t.Helper()
	_, err := c.expect("type=error", "code="+code).read()
	closed, _ := errors.AsType[websocket.CloseError](err)
	c.site.check(want(fmt.Sprint("the end: ", err), closed, websocket.CloseError{Code: status, Reason: code}))
}

// hear gives an audit the next messages, and returns the last one's seqNo.
func (c *client) hear(count int, audit func(payload []byte)) (seq uint64) {
	c.site.t.Helper()
	for range count {
		frame := c.next("type=message")
		audit([]byte(frame.Get("payload").Raw))
		seq = frame.Get("seqNo").Uint()
	}
	return seq
}
