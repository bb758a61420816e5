package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"kanat/test/rig"
)

// patience bounds every wait. It is generous, because no test is about speed.
const patience = 90 * time.Second

// plainRoute carries the site's topic "in" to the stream OUT. In configs, @ stands for the site's prefix.
const plainRoute = `
  main:
    from: {kafka: main, topics: [@in]}
    to: {stream: OUT, subject: "out.{key}"}`

var sites atomic.Int32

// site is one test's world: its own NATS, its own names in Kafka, and a cable to each.
type site struct {
	t   *testing.T
	ctx context.Context
	dir string
	// prefix starts the site's topics and is its bridge's name.
	prefix              string
	nats                *rig.NATS
	natsLink, kafkaLink *rig.Proxy
	ledger              *rig.Ledger
	// These go into each config.
	natsURLs                                                []string
	httpSettings, natsSettings, kafkaSettings, moreClusters string
	// environment is added to that of each process.
	environment []string
}

func newSite(t *testing.T) *site { t.Helper(); return newSiteWith(t, rig.NATSOptions{}) }

func newSiteWith(t *testing.T, options rig.NATSOptions) *site {
	t.Helper()
	t.Parallel()
	s := &site{t: t, ctx: t.Context(), dir: t.TempDir(), ledger: rig.NewLedger(100)}
	s.prefix = "t" + strconv.Itoa(int(sites.Add(1))) + "_"
	options.Dir = s.dir
	if binary := os.Getenv("KANAT_TEST_NATS"); binary != "" {
		options.Command = []string{binary}
	}
	s.nats = must(rig.StartNATS(s.ctx, options))(t)
	t.Cleanup(s.nats.Close)
	s.natsLink, s.kafkaLink = s.newNATSLink(), s.newKafkaLink()
	if s.natsURLs = []string{s.natsLink.Addr}; options.Nodes > 1 {
		s.natsURLs = s.nats.URLs()
	}
	return s
}

func (s *site) newNATSLink() *rig.Proxy {
	link := must(rig.ProxyNATS(s.nats.Nodes[0].Addr))(s.t)
	s.t.Cleanup(link.Close)
	return link
}

func (s *site) newKafkaLink() *rig.Proxy {
	link := must(rig.ProxyKafka(kafka.Addr))(s.t)
	s.t.Cleanup(link.Close)
	return link
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) until(check func() error) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	s.check(rig.Until(ctx, check))
}

func (s *site) await(event <-chan struct{}) {
	s.t.Helper()
	select {
	case <-event:
	case <-time.After(patience):
		s.t.Fatal("the awaited fault never fired")
	}
}

func want[T comparable](what string, got, wanted T) error {
	if got != wanted {
		return fmt.Errorf("%s: got %v, want %v", what, got, wanted)
	}
	return nil
}

// config writes a routes file. The text goes on from "routes:", and may add top-level keys after it.
func (s *site) config(listen, routes string) string {
	text := fmt.Sprintf(`name: %s
http: {listen: %q%s}
log: {level: debug}
kafka:
  main: {brokers: [%q], session_timeout: 4s%s}
  direct: {brokers: [%q], session_timeout: 4s}%s
nats: {servers: [%q]%s}
routes:%s
`, s.prefix, listen, s.httpSettings, s.kafkaLink.Addr, s.kafkaSettings, kafka.Addr, s.moreClusters,
		strings.Join(s.natsURLs, ","), s.natsSettings, strings.ReplaceAll(routes, "@", s.prefix))
	path := filepath.Join(s.dir, strings.ReplaceAll(listen, ":", "-")+".yaml")
	s.check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// registry starts a Schema Registry for the cluster "main".
func (s *site) registry() *srfake.Registry {
	fake := srfake.New()
	s.t.Cleanup(fake.Close)
	s.kafkaSettings = fmt.Sprintf(", registry: {url: %q}", fake.URL())
	return fake
}

// file writes a file beside the configs.
func (s *site) file(name, text string) {
	s.t.Helper()
	s.check(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

// topic creates a topic and returns a feed for it, on the site's ledger.
func (s *site) topic(name string, partitions, keys int, settings ...string) *rig.Feed {
	s.t.Helper()
	s.check(kafka.CreateTopic(s.ctx, s.prefix+name, partitions, settings...))
	return &rig.Feed{Ledger: s.ledger, Topic: s.prefix + name, Partitions: partitions, Keys: keys}
}

func (s *site) send(feed *rig.Feed, count int) {
	s.t.Helper()
	s.check(feed.Produce(s.ctx, kafka.Client, count))
}

func (s *site) produce(records ...*kgo.Record) {
	s.t.Helper()
	s.check(kafka.Client.ProduceSync(s.ctx, records...).FirstErr())
}

// trickle feeds a topic in the background until the returned function is called.
func (s *site) trickle(feed *rig.Feed) (stop func()) {
	return s.keepUp(func() error { return feed.Produce(s.ctx, kafka.Client, 20) })
}

func (s *site) keepUp(work func() error) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			select {
			case <-stopping:
				stopped <- nil
				return
			case <-time.After(20 * time.Millisecond):
				if err := work(); err != nil {
					stopped <- err
					return
				}
			}
		}
	}()
	return func() { close(stopping); s.check(<-stopped) }
}

// stream creates OUT by hand, with fast ingest unless change says otherwise or the server lacks it.
func (s *site) stream(change func(*jetstream.StreamConfig)) {
	s.t.Helper()
	config := jetstream.StreamConfig{
		Name: "OUT", Subjects: []string{"out.>"}, Replicas: len(s.nats.Nodes), AllowBatchPublish: s.hasFastIngest(),
	}
	change(&config)
	s.check(s.nats.PutStream(s.ctx, config))
}

func (s *site) hasFastIngest() bool { return must(s.nats.JS.AccountInfo(s.ctx))(s.t).API.Level >= 4 }

// eachPublisher runs a test on both publishers.
func eachPublisher(t *testing.T, options rig.NATSOptions, window time.Duration, test func(*site)) {
	t.Parallel()
	for _, publisher := range []string{"fast", "gated"} {
		t.Run(publisher, func(t *testing.T) {
			s := newSiteWith(t, options)
			if publisher == "fast" && !s.hasFastIngest() {
				t.Skip("this nats-server has no fast ingest")
			}
			s.stream(func(c *jetstream.StreamConfig) { c.AllowBatchPublish, c.Duplicates = publisher == "fast", window })
			test(s)
		})
	}
}

// shortWindow is so short that only the tail scan can prevent a duplicate.
const shortWindow = 100 * time.Millisecond

// awaitWindow returns once the stream has forgotten the ids that it holds now.
func (s *site) awaitWindow() {
	s.t.Helper()
	probe := func() bool {
		return must(s.nats.JS.Publish(s.ctx, "out.probe", nil, jetstream.WithMsgID("probe")))(s.t).Duplicate
	}
	probe()
	s.until(func() error { return want("the probe is a duplicate", probe(), false) })
	s.check(must(s.nats.JS.Stream(s.ctx, "OUT"))(s.t).Purge(s.ctx, jetstream.WithPurgeSubject("out.probe")))
}

func (s *site) stored(stream string) int {
	state, err := s.nats.State(s.ctx, stream)
	if err != nil {
		return -1
	}
	return int(state.Msgs)
}

func (s *site) awaitStored(count int) {
	s.t.Helper()
	s.until(func() error { return want("messages in OUT", min(s.stored("OUT"), count), count) })
}

func (s *site) messages(stream string) (all []*nats.Msg) {
	s.t.Helper()
	s.check(s.nats.ReadStream(s.ctx, stream, func(m jetstream.Msg) {
		all = append(all, &nats.Msg{Subject: m.Subject(), Header: m.Headers(), Data: m.Data()})
	}))
	return all
}

// committed adds up a route's committed offsets in a topic.
func (s *site) committed(route string, feed *rig.Feed) (sum int64) {
	offsets, _ := kafka.Admin.FetchOffsets(s.ctx, s.prefix+"."+route)
	for _, offset := range offsets[feed.Topic] {
		sum += max(offset.At, 0)
	}
	return sum
}

// awaitCommitted returns once the route has committed the topic's end, so that nothing more can come.
func (s *site) awaitCommitted(route string, feeds ...*rig.Feed) {
	s.t.Helper()
	for _, feed := range feeds {
		var end int64
		for _, offset := range must(kafka.Admin.ListEndOffsets(s.ctx, feed.Topic))(s.t)[feed.Topic] {
			end += offset.Offset
		}
		s.until(func() error { return want("offsets committed in "+feed.Topic, s.committed(route, feed), end) })
	}
}

// expectExact waits for the route "main" to finish, then holds OUT against the ledger.
func (s *site) expectExact(feeds ...*rig.Feed) {
	s.t.Helper()
	s.awaitCommitted("main", feeds...)
	s.expectClean(s.ledger, "OUT")
}

func (s *site) expectClean(ledger *rig.Ledger, stream string) {
	s.t.Helper()
	var tally rig.Tally
	s.until(func() (err error) {
		ctx, cancel := context.WithTimeout(s.ctx, 20*time.Second)
		defer cancel()
		tally, err = ledger.AuditStream(ctx, s.nats, stream)
		return err
	})
	if !tally.Clean() || tally.Sent == 0 {
		s.t.Fatalf("stream %s: %s", stream, tally)
	}
}
