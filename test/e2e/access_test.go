package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"kanat/bridge"
	"kanat/routes"
	"kanat/test/rig"
)

const bothWays = plainRoute + "\n  back: {from: {stream: OUT}, to: {kafka: main, topic: @out}}"

// pki is an authority with a server's and a client's certificate, and a stranger with a client's.
type pki struct {
	dir     string
	client  routes.TLS
	expires time.Time
}

func newPKI(t *testing.T) *pki {
	p := &pki{dir: t.TempDir(), expires: time.Now().Add(time.Hour)}
	ca, stranger := must(rig.NewAuthority(p.dir, "ca"))(t), must(rig.NewAuthority(p.dir, "stranger"))(t)
	if err := errors.Join(ca.Issue("server", p.expires), ca.Issue("client", p.expires), stranger.Issue("foreign", p.expires)); err != nil {
		t.Fatal(err)
	}
	p.client = routes.TLS{CAFile: p.path("ca.pem"), KeyPair: routes.KeyPair{CertFile: p.path("client.pem"), KeyFile: p.path("client.key")}}
	return p
}

func (p *pki) path(name string) string { return filepath.Join(p.dir, name) }

func (p *pki) config(t *testing.T) *tls.Config {
	return must(p.client.Load(func(string, time.Time) {}))(t)
}

// section is Kanat's TLS settings, with the files of an authority and of a client.
func (p *pki) section(ca, client string) string {
	return fmt.Sprintf(", tls: {ca_file: %q, cert_file: %q, key_file: %q}", p.path(ca+".pem"), p.path(client+".pem"), p.path(client+".key"))
}

// expectNoSecret searches all that an instance says.
func (k *instance) expectNoSecret(secrets ...string) {
	k.site.t.Helper()
	said := k.Output()
	for _, page := range []string{"/readyz", "/metrics", "/api/status"} {
		_, body, err := rig.Get(k.site.ctx, "http://"+k.addr+page)
		k.site.check(err)
		said += body
	}
	for _, secret := range secrets {
		k.site.check(want("a secret is shown", strings.Contains(said, secret), false))
	}
}

func TestNATSIdentitiesRotateUnderLoad(t *testing.T) {
	t.Parallel()
	seeds, publics := map[string]string{}, map[string]string{}
	for _, name := range []string{"old", "new"} {
		key := must(nkeys.CreateUser())(t)
		seeds[name], publics[name] = string(must(key.Seed())(t)), must(key.PublicKey())(t)
	}
	for name, c := range map[string]struct {
		setting       string
		user          string
		secrets, seen map[string]string
	}{
		"nkey": {", nkey_file: secret", "{nkey: KNOWN}", seeds, publics},
		"password": {", user: kanat, password_file: secret", "{user: kanat, password: KNOWN}",
			map[string]string{"old": "hunter1", "new": "hunter2"}, map[string]string{"old": "hunter1", "new": "hunter2"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPKI(t)
			s := newSiteWith(t, rig.NATSOptions{
				Client: []nats.Option{nats.Secure(p.config(t)), nats.UserInfo("rig", "rig")},
				Config: fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %q, verify: true}\nauthorization {users: [{user: rig, password: rig}, %s]}",
					p.path("server.pem"), p.path("server.key"), p.path("ca.pem"), strings.Replace(c.user, "KNOWN", c.seen["old"], 1)),
			})
			feed, node := s.topic("in", 2, 10), s.nats.Nodes[0]
			s.topic("out", 2, 0)
			s.natsURLs = s.nats.URLs()
			s.file("secret", "\ufeff"+c.secrets["old"]+"\r\n")
			for settings, cause := range map[string]string{
				p.section("stranger", "client"): "unknown authority", p.section("ca", "foreign"): "NATS (", p.section("ca", "absent"): "tls.cert_file: open ",
			} {
				s.natsSettings = c.setting + settings
				s.operate(bothWays, "check --connect", 1, cause)
			}

			s.natsSettings = c.setting + p.section("ca", "client")
			k := s.start(bothWays)
			stop := s.trickle(feed)
			s.awaitStored(200)
			k.awaitMetric(int(p.expires.Unix()), "kanat_certificate_expiry_timestamp_seconds", `name="nats/client"`)
			node.Stop()
			config := strings.Replace(string(must(os.ReadFile(node.Dir+".conf"))(t)), c.seen["old"], c.seen["new"], 1)
			s.check(errors.Join(os.WriteFile(node.Dir+".conf", []byte(config), 0o600), node.Start()))
			k.awaitState("main", bridge.Held, "refuses Kanat's identity", "revoked")
			k.expectNoSecret(c.secrets["old"])

			s.file("secret", c.secrets["new"])
			k.awaitState("main", bridge.Running)
			stop()
			s.expectExact(feed)
			s.records(s.prefix+"out", s.ledger.Sent())
			k.expectNoSecret(c.secrets["old"], c.secrets["new"])
		})
	}
}

func TestNATSTokenCredsAndDomain(t *testing.T) {
	t.Parallel()
	operator, system, account, user := must(nkeys.CreateOperator())(t), must(nkeys.CreateAccount())(t), must(nkeys.CreateAccount())(t), must(nkeys.CreateUser())(t)
	public := func(key nkeys.KeyPair) string { return must(key.PublicKey())(t) }
	claims := jwt.NewAccountClaims(public(account))
	claims.Limits.DiskStorage = -1
	userJWT, seed := must(jwt.NewUserClaims(public(user)).Encode(account))(t), must(user.Seed())(t)
	trust := fmt.Sprintf("operator: %s\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%[2]s: %s, %s: %s}",
		must(jwt.NewOperatorClaims(public(operator)).Encode(operator))(t), public(system),
		must(jwt.NewAccountClaims(public(system)).Encode(operator))(t), public(account), must(claims.Encode(operator))(t))
	for name, c := range map[string]struct {
		options          rig.NATSOptions
		settings, secret string
	}{
		"token":  {rig.NATSOptions{Config: "authorization {token: hunter2}", Client: []nats.Option{nats.Token("hunter2")}}, ", token_file: secret", "hunter2\n"},
		"domain": {rig.NATSOptions{Config: fmt.Sprintf("jetstream {store_dir: %q, domain: hub}", t.TempDir())}, ", domain: hub", ""},
		"creds": {rig.NATSOptions{Config: trust, Client: []nats.Option{nats.UserJWTAndSeed(userJWT, string(seed))}}, ", creds_file: secret",
			strings.ReplaceAll(string(must(jwt.FormatUserConfig(userJWT, seed))(t)), "\n", "\r\n")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSiteWith(t, c.options)
			feed := s.topic("in", 1, 5)
			s.topic("out", 1, 0)
			s.send(feed, 100)
			if s.natsSettings = c.settings; name == "creds" {
				s.file("secret", string(seed))
				s.operate(bothWays, "check", 1, "holds no JWT")
			}
			s.file("secret", c.secret)
			outside, strayed := drop(func(f rig.Frame) bool { return name == "domain" && strings.HasPrefix(f.Subject, "$JS.API.") })
			s.natsLink.Filter(outside)
			s.start(bothWays).awaitState("back", bridge.Running)
			s.expectExact(feed)
			s.records(s.prefix+"out", 100)
			select {
			case <-strayed:
				t.Error("a request went outside the domain")
			default:
			}
		})
	}
}

// secureKafka starts a cluster that wants a client's certificate, and then the user kanat with the
// password "hunter1" by any mechanism. The rig gets in another way.
func (s *site) secureKafka(p *pki) (cluster *rig.Kafka, address string) {
	address = rig.FreeAddress()
	if jars := os.Getenv("KANAT_TEST_KAFKA"); jars != "" {
		if old, _ := filepath.Glob(filepath.Join(jars, "kafka_2.13-3.[0-4].*")); len(old) > 0 {
			s.t.Skip("KRaft has SCRAM from Kafka 3.5 on")
		}
		const scramModule = ".sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;"
		cluster = must(rig.StartApacheKafka(s.ctx, jars, s.dir,
			"listeners=PLAINTEXT://{address},CONTROLLER://{controller},SASL_SSL://"+address, "advertised.listeners=PLAINTEXT://{address},SASL_SSL://"+address,
			"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL", "listener.name.sasl_ssl.ssl.client.auth=required",
			"ssl.keystore.type=PEM", "ssl.keystore.location="+p.path("server.key"), "ssl.truststore.type=PEM", "ssl.truststore.location="+p.path("ca.pem"),
			"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "listener.name.sasl_ssl.scram-sha-256"+scramModule, "listener.name.sasl_ssl.scram-sha-512"+scramModule,
			`listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_kanat="hunter1";`))(s.t)
	} else {
		server := &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(p.path("server.pem"), p.path("server.key")))(s.t)},
			ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: p.config(s.t).RootCAs}
		fake := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(server), kfake.EnableSASL(), kfake.GroupMinSessionTimeout(time.Second),
			kfake.Superuser("SCRAM-SHA-256", "rig", "rig"), kfake.Superuser("PLAIN", "kanat", "hunter1")))(s.t)
		address = fake.ListenAddrs()[0]
		cluster = must(rig.ConnectKafka(s.ctx, address, fake.Close, kgo.DialTLSConfig(p.config(s.t)), kgo.SASL(scram.Auth{User: "rig", Pass: "rig"}.AsSha256Mechanism())))(s.t)
	}
	s.t.Cleanup(cluster.Close)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		s.check(setPassword(s.ctx, cluster, mechanism, "hunter1"))
	}
	return cluster, address
}

func setPassword(ctx context.Context, cluster *rig.Kafka, mechanism kadm.ScramMechanism, password string) error {
	altered, err := cluster.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: "kanat", Mechanism: mechanism, Iterations: 4096, Password: password}})
	return errors.Join(err, altered.Error())
}

func TestKafkaWithTLSAndSASL(t *testing.T) {
	s, p := newSite(t), newPKI(t)
	cluster, address := s.secureKafka(p)
	feed := &rig.Feed{Ledger: s.ledger, Topic: s.prefix + "in", Partitions: 2, Keys: 10}
	s.check(errors.Join(cluster.CreateTopic(s.ctx, feed.Topic, 2), cluster.CreateTopic(s.ctx, s.prefix+"out", 2), feed.Produce(s.ctx, cluster.Client, 200)))
	route := strings.ReplaceAll(bothWays, "kafka: main", "kafka: secure")
	use := func(tls, mechanism string) {
		s.moreClusters = fmt.Sprintf("\n  secure: {brokers: [%q], session_timeout: 4s%s, sasl: {mechanism: %s, user: kanat, password_file: secret}}", address, tls, mechanism)
	}
	s.file("secret", "hunter1\n")
	use(p.section("stranger", "client"), "plain")
	s.operate(route, "check --connect", 1, "unknown authority")
	use(p.section("ca", "foreign"), "plain")
	s.operate(route, "check --connect", 1, "kafka cluster secure")
	for _, mechanism := range []string{"plain", "scram-sha-256", "SCRAM-SHA-512"} {
		use(p.section("ca", "client"), mechanism)
		s.operate(route, "check --connect", 0, "topics     "+feed.Topic)
	}

	s.file("secret", "hunter2")
	k := s.start(route)
	// kfake only closes the connection.
	k.awaitState("main", bridge.Held, map[bool]string{true: "or refuses Kanat's identity", false: "wrong or revoked"}[kafka.Fake != nil])
	k.expectNoSecret("hunter")
	s.file("secret", "hunter1")
	s.awaitStored(200)
	s.check(setPassword(s.ctx, cluster, kadm.ScramSha512, "hunter3"))
	s.file("secret", "hunter3")
	// A new partition makes a new lane, with new connections.
	s.check(errors.Join(must(cluster.Admin.UpdatePartitions(s.ctx, 3, feed.Topic))(t).Error(), feed.Produce(s.ctx, cluster.Client, 200)))
	k.awaitMetrics(func(m rig.Metrics) error {
		return want("partitions", len(m.Select("kanat_consumer_lag_messages", `route="main"`)), 3)
	})
	s.until(func() error {
		tally, err := s.ledger.AuditTopic(s.ctx, cluster, s.prefix+"out")
		return errors.Join(err, want(tally.String(), tally.Clean(), true))
	})
	k.awaitMetric(int(p.expires.Unix()), "kanat_certificate_expiry_timestamp_seconds", `name="secure/server"`)
	k.expectNoSecret("hunter")
}
