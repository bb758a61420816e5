//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"

	"kanat/bridge"
	"kanat/test/rig"
)

func TestBackRoutesSpreadAndStandbysTakeOver(t *testing.T) {
	s := newSite(t)
	feed := s.back()
	s.topic("other", 1, 0)
	config := backRoute
	for _, name := range []string{"b", "c"} {
		config += fmt.Sprintf("\n  %s: {from: {stream: IN, subject: in.%[1]s}, to: {kafka: main, topic: @other}}", name)
	}
	instances := []*instance{s.start(config), s.start(config), s.start(config)}
	// owner waits until the routes are dealt out evenly, and takes out the owner of "main".
	owner := func() (found *instance) {
		s.until(func() error {
			total := 0
			for i, k := range instances {
				metrics, err := rig.Scrape(s.ctx, k.addr)
				running := int(metrics.Sum("kanat_route_state", `state="running"`))
				if total += running; err != nil || running < 3/len(instances) {
					return errors.Join(err, fmt.Errorf("instance %d runs %d routes", i, running))
				}
				if metrics.Sum("kanat_route_state", `state="running"`, `route="main"`) == 1 {
					found = k
				}
			}
			return want("routes running", total, 3)
		})
		instances = slices.DeleteFunc(instances, func(k *instance) bool { return k == found })
		return found
	}
	stop := s.keepUp(func() error { return feed.Publish(s.ctx, s.nats.JS, 20) })
	owner().stop()
	owner().Kill()
	last := owner()
	stop()
	s.expectBack()
	last.awaitMetric(0, "kanat_consumer_lag_messages")
}

// The owner freezes with a transaction open and more messages in its buffer.
func TestBackFrozenOwnerWritesNothingAndDisturbsNoOne(t *testing.T) {
	eachRetention(t, func(s *site, feed *rig.Feed) {
		old := s.start(backRoute)
		old.awaitState("main", bridge.Running)
		committing, release := make(chan struct{}), make(chan struct{})
		noteCommit := sync.OnceFunc(func() { close(committing) })
		s.kafkaLink.Filter(func(f rig.Frame) bool {
			if isRequest("EndTxn")(f) {
				noteCommit()
				select {
				case <-release:
				case <-s.ctx.Done():
				}
			}
			return true
		})
		s.publish(feed, 300)
		s.await(committing)
		old.Signal(syscall.SIGSTOP)
		s.publish(feed, 300)

		oldLink := s.kafkaLink
		s.kafkaLink = s.newKafkaLink()
		heir := s.start(backRoute)
		s.expectBack()
		consumer := s.awaitAcked("IN", "main").Name

		// Were it to join the group again, it might fairly win the route back.
		stayOut, _ := drop(isRequest("JoinGroup"))
		oldLink.Filter(stayOut)
		close(release)
		old.Signal(syscall.SIGCONT)
		old.awaitLog(bridge.ErrLost.Error())
		s.publish(feed, 100)
		s.expectBack()
		s.check(want("the heir's consumer", s.awaitAcked("IN", "main").Name, consumer))
		heir.awaitMetric(0, "kanat_retries_total")
		old.awaitMetric(0, "kanat_messages_settled_total")
	})
}
