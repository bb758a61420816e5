package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"kanat/bridge"
	"kanat/bridge/daemon"
	kanatkafka "kanat/bridge/kafka"
	"kanat/test/rig"
)

const everyKind = `
  main:
    from: {kafka: secure, topics: ["@in*"]}
    dedup: {entity: "{value.n}"}
    to: {stream: OUT, subject: "out.{key}"}
  back: {from: {stream: OUT}, to: {kafka: secure, topic: '@out{header.x|""}'}}
  shout: {from: {kafka: secure, topic_regex: "@in[0-9]*"}, to: {core: "live.{key}"}}
  hear: {from: {core: "live.*"}, to: {kafka: secure, topic: @heard}}
  ask: {from: {kafka: secure, topics: [@in]}, to: {request: "ask.{key}"}, reply: {topic: @answers}}
  answer: {from: {request: stock.*, queue: stock}, to: {kafka: secure, topic: @requests}, reply: {topic: @replies}}
  signals:
    from: {kafka: secure, pairs: [@kiln]}
    decode: json
    asutp: {meta: {id: '{key}', tag: '{value.tag}', key: '{key}'}, data: {key: '{key}', value: '{value.v}'}}
    to: {stream: SIGNALS, subject: "signals.{pair}.{tag}"}
  units:
    from: {stream: SIGNALS}
    units: {kiln: {uuid: 0b0f6c1e-6f0a-4c53-9d0e-3f1f6f1f2a10, tags: {t: T}, states: [{name: hot, when: "t > 900"}, cold]}}
    to: {kafka: secure, topic: "@unit_{unit}"}`

// strictKafka starts a cluster on which the user kanat may do nothing until an ACL allows it.
func (s *site) strictKafka() (cluster *rig.Kafka, address string) {
	if kafka.Fake == nil {
		return s.apacheWithSASL("PLAIN", `org.apache.kafka.common.security.plain.PlainLoginModule required user_kanat="hunter1";`,
			"allow.everyone.if.no.acl.found=false", "super.users=User:ANONYMOUS")
	}
	fake := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.EnableACLs(), kfake.GroupMinSessionTimeout(time.Second),
		kfake.Superuser("PLAIN", "rig", "rig"), kfake.User("PLAIN", "kanat", "hunter1")))(s.t)
	cluster = must(rig.ConnectKafka(s.ctx, fake.ListenAddrs()[0], fake.Close, kgo.SASL(plain.Auth{User: "rig", Pass: "rig"}.AsMechanism())))(s.t)
	s.t.Cleanup(cluster.Close)
	return cluster, cluster.Addr
}

func (s *site) grant(cluster *rig.Kafka, acls []kanatkafka.ACL) {
	request := kmsg.NewPtrCreateACLsRequest()
	for _, acl := range acls {
		for _, operation := range acl.Operations {
			request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
				ResourceType: must(kmsg.ParseACLResourceType(acl.Resource))(s.t), ResourceName: acl.Name, ResourcePatternType: must(kmsg.ParseACLResourcePatternType(acl.Pattern))(s.t),
				Principal: "User:kanat", Host: "*", Operation: must(kmsg.ParseACLOperation(operation))(s.t), PermissionType: kmsg.ACLPermissionTypeAllow,
			})
		}
	}
	for _, result := range must(request.RequestWith(s.ctx, cluster.Client))(s.t).Results {
		s.check(kerr.ErrorForCode(result.ErrorCode))
	}
}

// permit restarts NATS with the user kanat under the permissions that kanat prints.
func (s *site) permit(printed string) {
	block, _, _ := strings.Cut(printed, "\n# For kafka")
	s.nats.Nodes[0].Stop()
	s.file("users.conf", "authorization {users: [{user: rig, password: rig}, {user: kanat, password: hunter2\n"+block+"}]}")
	s.check(s.nats.Nodes[0].Start())
	s.until(func() error { return s.nats.Conn.FlushTimeout(time.Second) })
}

// newGuardedSite is ready for [site.permit].
func newGuardedSite(t *testing.T, domain string) *site {
	s := newSiteWith(t, rig.NATSOptions{Client: []nats.Option{nats.UserInfo("rig", "rig")}})
	conf := string(must(os.ReadFile(s.nats.Nodes[0].Dir+".conf"))(t)) + "include users.conf\n"
	if s.natsSettings = ", user: kanat, password: hunter2"; domain != "" {
		s.natsSettings, conf = s.natsSettings+", domain: "+domain, strings.Replace(conf, "jetstream {", "jetstream {domain: "+domain+", ", 1)
	}
	s.file("n1.conf", conf)
	return s
}

func newStrictSite(t *testing.T, domain string) (*site, *rig.Kafka) {
	s := newGuardedSite(t, domain)
	cluster, address := s.strictKafka()
	s.useSASL(address, "mechanism: plain, user: kanat, password: hunter1")
	for topic := range strings.FieldsSeq("out heard answers requests replies kiln_meta kiln_data unit_kiln other") {
		s.check(cluster.CreateTopic(s.ctx, s.prefix+topic, 1))
	}
	s.permit(s.operate(everyKind, "permissions", 0, "--topic '"+s.prefix+"in' --resource-pattern-type prefixed --operation DescribeConfigs --operation Read"))
	var rights daemon.Rights
	s.check(json.Unmarshal([]byte(s.operate(everyKind, "permissions --json --dead-letters", 0)), &rights))
	s.grant(cluster, rights.Kafka["secure"])
	return s, cluster
}

func TestEveryKindOfRouteRunsOnThePrintedRights(t *testing.T) {
	t.Parallel()
	for name, domain := range map[string]string{"plain": "", "in a domain": "hub"} {
		t.Run(name, func(t *testing.T) {
			s, cluster := newStrictSite(t, domain)
			s.check(cluster.CreateTopic(s.ctx, s.prefix+"in", 2))
			s.serve("ask.*", echo)
			k := s.start(everyKind)
			k.awaitMetric(8, "kanat_route_state", `state="running"`)
			feed := &rig.Feed{Ledger: s.ledger, Topic: s.prefix + "in", Partitions: 2, Keys: 10}
			produce := func(topic, value string, headers ...kgo.RecordHeader) {
				s.check(cluster.Client.ProduceSync(s.ctx, &kgo.Record{Topic: s.prefix + topic, Key: []byte("k"), Value: []byte(value), Headers: headers}).FirstErr())
			}
			s.check(feed.Produce(s.ctx, cluster.Client, 200))
			for _, topic := range []string{"out", "heard", "answers"} {
				s.until(func() error {
					tally, err := s.ledger.AuditTopic(s.ctx, cluster, s.prefix+topic)
					return errors.Join(err, want(topic+": "+tally.String(), tally.Clean(), true))
				})
			}
			last := func(topic string) (found *kgo.Record) {
				s.until(func() error {
					return errors.Join(cluster.ReadTopic(s.ctx, s.prefix+topic, func(r *kgo.Record) { found = r }), want("a record in "+topic, found != nil, true))
				})
				return found
			}
			produce("kiln_meta", `{"tag":"T"}`)
			produce("kiln_data", `{"v":950}`)
			s.check(contains(string(last("unit_kiln").Value), `"hot"`))
			inbox := s.listen("inbox")
			s.request("inbox", "")
			produce("replies", "yes", last("requests").Headers...)
			s.check(want("answer", string(s.awaitAnswers(inbox, 1)["inbox"].Data), "yes"))

			// A letter that needs the object store, then a takeover with its scans.
			produce("in", "{", kgo.RecordHeader{Key: "big", Value: bytes.Repeat([]byte("x"), 70_000)})
			k.awaitMetric(1, "kanat_dead_letters")
			k.Kill()
			next := s.start(everyKind)
			next.awaitMetric(8, "kanat_route_state", `state="running"`)
			s.operate(everyKind, "check --connect", 1, "would be a dead letter")
			for _, command := range []string{"pause back", "seek back --to start", "resume back", "status --url " + next.addr} {
				s.operate(everyKind, command, 0)
			}
			next.awaitMetric(200, "kanat_messages_settled_total", `route="back"`, `outcome="delivered"`)
			s.check(want("a denial", strings.Contains(k.Output()+next.Output(), "denies"), false))
			next.stop()

			s.operate(everyKind, "dead drop --all", 1, "NATS denies Kanat a right", "MSG.DELETE.KANAT_DEAD")
			s.permit(s.operate(everyKind, "permissions --dead-letters", 0))
			s.operate(everyKind, "dead show 1", 0, "xxxx")
			s.operate(everyKind, "dead drop --all", 0, "1 dropped")
		})
	}
}

func TestWhatThePrintedRightsLeaveOutIsRefusedByName(t *testing.T) {
	s, cluster := newStrictSite(t, "")
	s.feedIn(cluster)
	s.stream(func(c *jetstream.StreamConfig) { c.Subjects = []string{"out.>", "elsewhere.>"} })
	other := s.listen("other.>")
	k := s.start(`
  main: {from: {kafka: secure, topics: [@in]}, to: {stream: OUT, subject: "elsewhere.{key}"}}
  back: {from: {stream: OUT}, to: {kafka: secure, topic: @other}}
  shout: {from: {kafka: secure, topics: [@in]}, to: {core: "other.shout"}}
  hear: {from: {core: "live.*", queue: another}, to: {kafka: secure, topic: @heard}}
  ask: {from: {kafka: secure, topics: [@in]}, to: {request: "other.ask"}, reply: {topic: @answers}}
  signals: {from: {kafka: secure, topics: [@other]}, to: {core: live.a}}
  stranger: {from: {kafka: secure, topics: [@in]}, to: {core: live.a}}`)
	for route, cause := range map[string]string{
		"main": `Publish to "elsewhere.key-`, "back": "denies Kanat topic " + s.prefix + "other", "shout": `Publish to "other.shout"`,
		"hear": `Subscription to "live.*" using queue "another"`, "ask": `Publish to "other.ask"`, "signals": "may not see it", "stranger": "GROUP_AUTHORIZATION_FAILED",
	} {
		k.awaitState(route, bridge.Held, cause)
	}
	s.check(errors.Join(want("stored", s.stored("OUT"), 0), want("published", len(other.messages()), 0)))
	k.awaitMetric(0, "kanat_messages_settled_total")

	s.file("other.yaml", strings.Replace(string(must(os.ReadFile(s.config("127.0.0.1:0", plainRoute)))(t)), "name: ", "name: another", 1))
	output, _ := s.command("kanat", "check", "--connect", "-c", "other.yaml")
	s.check(contains(output, "Subscription to", "_INBOX.kanat.another"))
}

func TestNoPlantedSecretReachesAnyOutput(t *testing.T) {
	s := newSiteWith(t, rig.NATSOptions{Config: "authorization {user: kanat, password: hunter1}", Client: []nats.Option{nats.UserInfo("kanat", "hunter1")}})
	down := rig.FreeAddress()
	s.natsURLs = []string{"nats://kanat:hunter1@" + s.natsLink.Addr, "nats://hunter2@" + down}
	s.kafkaSettings = fmt.Sprintf(`, registry: {url: "http://kanat:hunter3@%s/hunter4?key=hunter5"}`, down)
	s.moreClusters = fmt.Sprintf(`
  scram: {brokers: [%q], sasl: {mechanism: scram-sha-256, user: kanat, password: "${SECRET}"}}
  oauth: {brokers: [%[1]q], sasl: {mechanism: oauthbearer, token_url: "http://a:hunter7@%s/hunter8", client_id: a, client_secret: hunter9}}`, kafka.Addr, down)
	s.environment = []string{"SECRET=hunter6"}
	const routes = `
  main: {from: {kafka: main, topics: [@in]}, decode: json, to: {stream: OUT, subject: "out.{key}"}}
  avro: {from: {kafka: main, topics: [@avro]}, decode: avro, to: {stream: OUT, subject: out.avro}}
  scram: {from: {kafka: scram, topics: [@in]}, to: {core: a}}
  oauth: {from: {kafka: oauth, topics: [@in]}, to: {core: b}}`
	s.produce(&kgo.Record{Topic: s.topic("in", 1, 1).Topic, Value: []byte(`{"hunter": hunter0}`)}, &kgo.Record{Topic: s.topic("avro", 1, 1).Topic, Value: []byte{0, 0, 0, 0, 1, 0}})
	k := s.start(routes)
	k.awaitMetric(3, "kanat_route_state", `state="held"`)
	k.awaitMetric(1, "kanat_dead_letters")
	var said string
	for command, code := range map[string]int{"check": 0, "check --connect --json": 1, "permissions": 0, "dead list --json": 0, "try avro": 1, "status --json --url " + k.addr: 0} {
		said += s.operate(routes, command, code)
	}
	s.natsLink.Cut()
	k.awaitState("main", bridge.Held, "NATS (")
	said += s.operate(routes, "dead list", 1, "does not answer")
	k.expectNoSecret("hunter")
	s.natsURLs, s.kafkaSettings = []string{"nats://kanat:hunter1@far:x"}, `, registry: {url: "ftp://a:hunter3@far", password: [hunter4]}, sasl: hunter5`
	if said += s.operate(routes, "check", 1, "nats.servers"); strings.Contains(said, "hunter") {
		t.Errorf("a secret is shown:\n%s", said)
	}
}
