package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"kanat/bridge"
	"kanat/test/rig"
)

const gatewayConfig = `http: {listen: "127.0.0.1:0"}
nats: {servers: [%q]}
streams: {EVENTS: {subjects: ["events.>"]}}
gateway:
  listen: %q
  tls: {cert_file: ../server.pem, key_file: ../server.key}
  jwt: {key_file: jwt.pem, issuer: rig, audience: kanat}
  acl: [{users: "*", read: ["events.>"]}]
`

// audience is many clients of the gateway on one subject, each with TLS and a token of its own.
type audience struct {
	*ground
	address string
	issuer  *rig.Issuer
	trust   *tls.Config
}

func (g *ground) fanOut(ctx context.Context) (r result, err error) {
	dir, err := os.MkdirTemp(g.dir, "gateway")
	if err != nil {
		return r, err
	}
	nats, err := g.startNATS(ctx, dir)
	if err != nil {
		return r, err
	}
	defer nats.Close()
	a, config := &audience{ground: g, address: rig.FreeAddress()}, filepath.Join(dir, "kanat.yaml")
	if err := errors.Join(a.makeKeys(dir), os.WriteFile(config, fmt.Appendf(nil, gatewayConfig, nats.Nodes[0].Addr, a.address), 0o600)); err != nil {
		return r, err
	}
	kanat, err := rig.StartProcess(filepath.Join(dir, "kanat.log"), g.runKanat(config)...)
	if err != nil {
		return r, err
	}
	defer kanat.Kill()
	if r, err = a.listen(ctx, nats); err != nil {
		return r, fmt.Errorf("%w\n%s", err, kanat.Output())
	}
	_, peak := usage(kanat.Pid())
	r.peakMiB = peak / (1 << 20)
	return r, nil
}

func (a *audience) makeKeys(dir string) (err error) {
	if a.issuer, err = rig.NewIssuer(); err != nil {
		return err
	}
	key, keyErr := a.issuer.PEM()
	a.trust, err = trusting(a.dir)
	return errors.Join(err, keyErr, os.WriteFile(filepath.Join(dir, "jwt.pem"), key, 0o600))
}

func (a *audience) listen(ctx context.Context, nats *rig.NATS) (r result, err error) {
	w, ledger := a.workload, rig.NewLedger(a.workload.size)
	for range w.messages {
		ledger.Issue("")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute+time.Duration(w.messages/w.rate)*time.Second)
	defer cancel()
	clients, ctx := errgroup.WithContext(ctx)
	heardAt, audits, sentAt := make([][]time.Time, w.clients), make([]*rig.Audit, w.clients), make([]time.Time, w.messages)
	for i := range w.clients {
		var conn *websocket.Conn
		if err := rig.Until(ctx, func() (err error) { conn, err = a.subscribe(ctx, strconv.Itoa(i)); return err }); err != nil {
			return r, errors.Join(err, clients.Wait())
		}
		audits[i] = ledger.Audit()
		clients.Go(func() error {
			context.AfterFunc(ctx, func() { _ = conn.CloseNow() })
			for range w.messages {
				_, frame, err := conn.Read(context.Background())
				if err != nil {
					return err
				}
				heardAt[i] = append(heardAt[i], time.Now())
				audits[i].Observe([]byte(gjson.GetBytes(frame, "payload").Raw))
			}
			return nil
		})
	}
	start := time.Now().Add(time.Second)
	for n := 0; n < w.messages && err == nil && bridge.Sleep(ctx, time.Until(start.Add(time.Duration(n)*time.Second/time.Duration(w.rate)))); n++ {
		sentAt[n] = time.Now()
		err = nats.Conn.Publish(benchSubject, ledger.Payload(n))
	}
	if err = errors.Join(err, clients.Wait()); err != nil {
		return r, err
	}
	var delays []float64
	for i, times := range heardAt {
		for n, at := range times {
			delays = append(delays, at.Sub(sentAt[n]).Seconds()*1000)
		}
		r.tally.Add(audits[i].Tally)
	}
	r.p50, r.p99 = quantile(delays, 0.5), quantile(delays, 0.99)
	return r, nil
}

func (a *audience) subscribe(ctx context.Context, user string) (*websocket.Conn, error) {
	token, err := a.issuer.Sign(rig.NewClaims(user))
	if err != nil {
		return nil, err
	}
	//nolint:bodyclose // Dial closes it
	conn, _, err := websocket.Dial(ctx, "wss://"+a.address, &websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: a.trust}}})
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1)
	for _, frame := range []string{`{"type":"connect","token":"` + token + `"}`, `{"type":"subscribe","topic":"` + benchSubject + `"}`} {
		err := conn.Write(ctx, websocket.MessageText, []byte(frame))
		_, answer, readErr := conn.Read(ctx)
		if !slices.Contains([]string{"ready", "subscribed"}, gjson.GetBytes(answer, "type").Str) {
			return nil, errors.Join(fmt.Errorf("the gateway answered %s", answer), err, readErr, conn.CloseNow())
		}
	}
	return conn, nil
}
