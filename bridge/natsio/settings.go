package natsio

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

// unfit returns why a stream cannot keep a route's guarantee, or nil.
func unfit(info *jetstream.StreamInfo, route *routes.Route) error {
	config, to, window := &info.Config, &route.To, route.Dedup.Window.Duration
	var fault string
	switch {
	case unwritable(config) != "":
		fault = unwritable(config)
	case window != 0 && window != config.Duplicates:
		fault = fmt.Sprintf("drops repeats for %s, so it cannot honour a dedup.window of %s; change its duplicate window, or remove the key", config.Duplicates, window)
	case !to.Subject.CanFit(config.Subjects):
		fault = fmt.Sprintf("takes %s, not %s", strings.Join(config.Subjects, ", "), to.Subject.Text)
	case volatility(info) != "" && !to.AllowVolatile:
		fault = volatility(info) + "; change the stream, or accept the loss with to.allow_volatile: true"
	default:
		return nil
	}
	return errors.New("stream " + config.Name + " " + fault)
}

// unwritable returns why a stream cannot confirm a message and store it once.
func unwritable(config *jetstream.StreamConfig) string {
	switch {
	case config.NoAck:
		return "has no_ack set, so it confirms nothing"
	case config.Sealed:
		return "is sealed"
	case config.Mirror != nil:
		return "is a mirror; write to its origin"
	case config.AllowMsgCounter:
		return "holds counters, not messages"
	case config.Duplicates <= 0:
		return "has no duplicate window; set duplicate_window on it"
	}
	return ""
}

// volatility returns how a stream can drop a message right after confirming it.
func volatility(info *jetstream.StreamInfo) string {
	switch {
	case info.Config.Storage == jetstream.MemoryStorage:
		return "keeps messages in memory only"
	case info.Config.PersistMode == jetstream.AsyncPersistMode:
		return "confirms messages before it writes them (persist_mode: async)"
	case info.Config.Retention == jetstream.InterestPolicy && info.State.Consumers == 0:
		return "has interest retention and no consumer, so it drops every message"
	}
	return ""
}

// unreadable returns why a route could never read anything from a stream, or nil.
func unreadable(info *jetstream.StreamInfo, from *routes.From) error {
	if config := &info.Config; holdsOnlyItsSubjects(config) && !routes.OverlapsAny(from.Subject, config.Subjects) {
		return fmt.Errorf("stream %s takes %s, not %s", config.Name, strings.Join(config.Subjects, ", "), from.Subject)
	}
	return nil
}

// readsAll reports whether a filter matches every message that a stream can take.
func readsAll(config *jetstream.StreamConfig, filter string) bool {
	return filter == ">" ||
		holdsOnlyItsSubjects(config) && !slices.ContainsFunc(config.Subjects, func(s string) bool { return !routes.Covers(filter, s) })
}

func holdsOnlyItsSubjects(config *jetstream.StreamConfig) bool {
	return config.Mirror == nil && len(config.Sources) == 0 && config.SubjectTransform == nil
}

// remarks collects sentences about one stream.
type remarks struct {
	stream string
	all    []string
}

func (r *remarks) add(applies bool, text string) {
	if applies {
		r.all = append(r.all, "stream "+r.stream+" "+text)
	}
}

// caveats lists how a stream can lose what it has confirmed.
func caveats(info *jetstream.StreamInfo) []string {
	config := &info.Config
	notes := remarks{stream: config.Name}
	notes.add(volatility(info) != "", volatility(info))
	notes.add(config.Replicas == 1, "has one replica: a power cut or a lost disk can take confirmed messages")
	notes.add(config.Discard == jetstream.DiscardOld && (config.MaxBytes > 0 || config.MaxMsgs > 0),
		"discards its oldest messages when full, read or not")
	notes.add(config.MaxMsgsPerSubject > 0 && !config.DiscardNewPerSubject,
		fmt.Sprintf("keeps only the last %d messages of a subject", config.MaxMsgsPerSubject))
	notes.add(config.MaxAge > 0, fmt.Sprintf("discards messages after %s, read or not", config.MaxAge))
	return notes.all
}

// writeCaveats lists what a usable stream's settings cost a route that writes to it.
func writeCaveats(info *jetstream.StreamInfo, to *routes.To) []string {
	config := &info.Config
	notes := remarks{stream: config.Name}
	notes.add(config.Retention != jetstream.LimitsPolicy,
		fmt.Sprintf("removes consumed messages, so only its duplicate window of %s stops repeats after a crash", config.Duplicates))
	notes.add(!config.AllowBatchPublish, "has no fast ingest (allow_batched, nats-server 2.14), so each key has one message in flight")
	notes.add(!to.Subject.AlwaysFits(config.Subjects),
		"takes only "+strings.Join(config.Subjects, ", ")+"; a message with another subject is a dead letter")
	return notes.all
}

// differences lists where an existing stream departs from the streams section.
func differences(config *jetstream.StreamConfig, wanted *routes.Stream) []string {
	var found []string
	differ := func(written bool, key, has, wants string) {
		if written && has != wants {
			found = append(found, fmt.Sprintf("stream %s has %s %s, not %s as under streams; Kanat never changes a stream", config.Name, key, has, wants))
		}
	}
	list := func(subjects []string) string { return strings.Join(slices.Sorted(slices.Values(subjects)), ", ") }
	differ(!wanted.DerivedSubjects, "subjects", list(config.Subjects), list(wanted.Subjects))
	differ(wanted.Replicas > 0, "replicas", fmt.Sprint(config.Replicas), fmt.Sprint(wanted.Replicas))
	differ(wanted.MaxBytes.Bytes > 0, "max_bytes", fmt.Sprint(config.MaxBytes), fmt.Sprint(wanted.MaxBytes.Bytes))
	differ(wanted.MaxAge.Duration > 0, "max_age", config.MaxAge.String(), wanted.MaxAge.String())
	differ(wanted.DuplicateWindow.Duration > 0, "duplicate_window", config.Duplicates.String(), wanted.DuplicateWindow.String())
	return found
}

func (c *Conn) warnOfDifferences(info *jetstream.StreamInfo, monitor *bridge.Monitor) {
	for _, difference := range differences(&info.Config, c.config().Streams[info.Config.Name]) {
		monitor.Log.Warn(difference)
	}
}

// fill is the share of the stream's tighter limit that is in use.
func fill(info *jetstream.StreamInfo) float64 {
	share := func(used uint64, limit int64) float64 {
		if limit <= 0 {
			return 0
		}
		return float64(used) / float64(limit)
	}
	return max(share(info.State.Bytes, info.Config.MaxBytes), share(info.State.Msgs, info.Config.MaxMsgs))
}
