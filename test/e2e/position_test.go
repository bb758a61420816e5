package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kadm"

	"kanat/bridge"
	"kanat/test/rig"
)

func TestRenamedRouteReplaysNothingUnasked(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 2, 10)
	s.send(feed, 200)
	k := s.start(plainRoute)
	s.expectExact(feed)
	k.stop()

	renamed := strings.Replace(plainRoute, "  main:\n", "  renamed:\n", 1)
	s.send(feed, 200)
	k = s.start(renamed)
	k.awaitState("renamed", bridge.Held, "id: main", "from.start")
	k.stop()
	s.check(want("stored while held", s.stored("OUT"), 200))

	k = s.start(renamed + "\n    id: main")
	s.expectExact(feed)
	k.stop()

	s.start(strings.Replace(renamed, "[@in]", "[@in], start: earliest", 1))
	s.awaitCommitted("renamed", feed)
	s.check(want("stored after asking for a replay", s.stored("OUT"), 800))
}

func TestLatestAppliesOnFirstUseOnly(t *testing.T) {
	s := newSite(t)
	s.stream(func(c *jetstream.StreamConfig) { c.Duplicates = shortWindow })
	route := strings.Replace(plainRoute, "[@in]", `["@in*"], start: latest`, 1)
	feed := s.topic("in", 2, 10)
	s.send(&rig.Feed{Ledger: rig.NewLedger(50), Topic: feed.Topic, Partitions: 2}, 100)
	k := s.start(route)
	k.awaitState("main", bridge.Running)
	s.send(feed, 100)
	s.expectExact(feed)
	k.stop()

	later := s.topic("in2", 1, 5)
	s.send(later, 100)
	s.send(feed, 100)
	k = s.start(route)
	s.expectExact(feed, later)
	k.stop()

	// The group's offsets vanish, as they do after a week without members.
	s.until(func() error { _, err := kafka.Admin.DeleteGroup(s.ctx, s.prefix+".main"); return err })
	s.awaitWindow()
	s.send(feed, 100)
	s.start(route)
	s.expectExact(feed, later)
}

func TestTakesOverAnotherConsumersGroup(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 1, 5)
	s.send(&rig.Feed{Ledger: rig.NewLedger(50), Topic: feed.Topic, Partitions: 1}, 40)
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: feed.Topic, At: 40, LeaderEpoch: -1, Metadata: "not Kanat's"})
	s.until(func() error { return kafka.Admin.CommitAllOffsets(s.ctx, s.prefix+".old", offsets) })
	s.send(feed, 60)
	s.start(strings.Replace(plainRoute, "[@in]", "[@in], group: @.old", 1))
	s.awaitCommitted("old", feed)
	s.expectClean(s.ledger, "OUT")
}

func TestRetentionRemovedUnreadRecords(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 1, 5)
	s.send(feed, 10)
	k := s.start(plainRoute)
	s.expectExact(feed)
	k.stop()

	s.send(&rig.Feed{Ledger: rig.NewLedger(50), Topic: feed.Topic, Partitions: 1}, 30)
	var upTo kadm.Offsets
	upTo.AddOffset(feed.Topic, 0, 40, -1)
	s.check(must(kafka.Admin.DeleteRecords(s.ctx, upTo))(t).Error())
	s.send(feed, 10)
	k = s.start(plainRoute)
	s.expectExact(feed)
	k.awaitMetric(1, "kanat_source_gaps_total")
	k.awaitLog(`"ERROR"`, "offsets 10 to 39 of main/"+feed.Topic+"/0")

	// Again, while the route runs but its fetches do not arrive.
	stall, stalled := drop(isRequest("Fetch"))
	s.kafkaLink.Filter(stall)
	s.await(stalled)
	s.send(&rig.Feed{Ledger: rig.NewLedger(50), Topic: feed.Topic, Partitions: 1}, 5)
	upTo.AddOffset(feed.Topic, 0, 55, -1)
	s.check(must(kafka.Admin.DeleteRecords(s.ctx, upTo))(t).Error())
	s.kafkaLink.Filter(nil)
	s.kafkaLink.Cut()
	s.check(s.kafkaLink.Open())
	k.awaitLog("offsets 50 to 54 of")
	s.send(feed, 10)
	s.expectExact(feed)
	k.awaitMetric(2, "kanat_source_gaps_total")
}

func TestDeletedStreamHoldsUntilTheOperatorChooses(t *testing.T) {
	t.Parallel()
	for choice, stored := range map[string]int{"refill": 300, "continue": 100} {
		t.Run(choice, func(t *testing.T) {
			s := newSite(t)
			feed := s.topic("in", 2, 10)
			s.send(feed, 200)
			k := s.start(plainRoute)
			s.expectExact(feed)
			s.check(s.nats.JS.DeleteStream(s.ctx, "OUT"))
			s.send(feed, 100)
			k.awaitState("main", bridge.Held, "deleted and created again", "on_loss")
			k.stop()

			s.start(strings.Replace(plainRoute, "stream: OUT", "stream: OUT, on_loss: "+choice, 1))
			s.awaitStored(stored)
			s.awaitCommitted("main", feed)
			if s.check(want("stored", s.stored("OUT"), stored)); choice == "refill" {
				s.expectClean(s.ledger, "OUT")
			}
		})
	}
}

// The server comes back with an older copy of its storage, as after a power cut.
func TestStreamThatEndsBelowTheCommitIsRefilled(t *testing.T) {
	s := newSite(t)
	s.stream(func(c *jetstream.StreamConfig) { c.Duplicates = shortWindow })
	node, backup := s.nats.Nodes[0], filepath.Join(s.dir, "backup")
	feed := s.topic("in", 2, 10)
	s.send(feed, 200)
	k := s.start(strings.Replace(plainRoute, "stream: OUT", "stream: OUT, on_loss: refill", 1))
	s.expectExact(feed)
	node.Stop()
	s.check(errors.Join(os.CopyFS(backup, os.DirFS(node.Dir)), node.Start()))
	s.send(feed, 200)
	s.expectExact(feed)

	node.Stop()
	s.check(errors.Join(os.RemoveAll(node.Dir), os.Rename(backup, node.Dir), node.Start()))
	k.awaitLog("cut back to sequence 200, below the confirmed 400")
	s.awaitStored(400)
	s.expectExact(feed)
}

// Its sequences are all there again by the time that Kanat looks, but they are another publisher's.
func TestStreamThatOthersFilledUpAfterALossIsRefilled(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"by the same lane": false, "by the next": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.stream(func(c *jetstream.StreamConfig) { c.Duplicates = shortWindow })
			node, backup, route := s.nats.Nodes[0], filepath.Join(s.dir, "backup"), strings.Replace(plainRoute, "stream: OUT", "stream: OUT, on_loss: refill", 1)
			feed, k := s.topic("in", 2, 10), s.start(route)
			s.send(feed, 200)
			s.expectExact(feed)
			node.Stop()
			s.check(errors.Join(os.CopyFS(backup, os.DirFS(node.Dir)), node.Start()))
			s.send(feed, 200)
			if s.expectExact(feed); restart {
				k.stop()
			}

			s.natsLink.Cut()
			node.Stop()
			const powerCut = 5 * time.Second
			time.Sleep(powerCut)
			s.check(errors.Join(os.RemoveAll(node.Dir), os.Rename(backup, node.Dir), node.Start()))
			s.until(func() error { return want("stored", s.stored("OUT"), 200) })
			s.publish(&rig.Feed{Ledger: s.ledger, Topic: "out", Partitions: 1, Keys: 1}, 300)
			if s.check(s.natsLink.Open()); restart {
				k = s.start(route)
			}
			k.awaitLog("cut back to sequence 200, below the confirmed 400")
			s.awaitStored(700)
			s.expectExact(feed)
		})
	}
}
