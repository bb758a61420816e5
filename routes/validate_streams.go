package routes

import (
	"slices"
	"strings"
)

// What Kanat keeps in JetStream for itself.
const (
	DeadStream       = "KANAT_DEAD"
	DeadSubjects     = "kanat.dead.>"
	DeadBodiesBucket = "KANAT_DEAD_BODIES"
	JournalStream    = "KANAT_JOURNAL"
	JournalSubjects  = "kanat.journal.>"
	StateBucket      = "KANAT_STATE"
	TagsBucket       = "KANAT_TAGS"
)

const maxReplicas = 5

// IsOwnStream reports whether Kanat keeps a stream for itself.
func IsOwnStream(name string) bool {
	return slices.Contains([]string{DeadStream, JournalStream, "KV_" + StateBucket, "KV_" + TagsBucket, "OBJ_" + DeadBodiesBucket}, name)
}

// streams checks the streams section against the routes, and gives every stream that a route uses
// an entry with subjects.
func (v validator) streams() {
	users := map[string][]*Route{}
	for _, route := range v.config.SortedRoutes() {
		if !route.IsLive() {
			users[route.Stream()] = append(users[route.Stream()], route)
		}
	}
	if v.config.Streams == nil {
		v.config.Streams = map[string]*Stream{}
	}
	granted := v.config.GatewayStreams()
	for _, name := range sortedKeys(v.config.Streams) {
		if users[name] == nil && name != DeadStream && name != JournalStream && !slices.Contains(granted, name) {
			v.addf("streams."+name, "no route uses this stream; %s", suggest(name, sortedKeys(users)))
		}
		v.streamSettings("streams."+name, v.config.Streams[name])
	}
	v.ownStream(DeadStream, DeadSubjects)
	if v.config.Streams[JournalStream] != nil || slices.ContainsFunc(v.config.SortedRoutes(), (*Route).Remembers) {
		v.ownStream(JournalStream, JournalSubjects)
	}
	for _, name := range sortedKeys(users) {
		v.streamSubjects(name, users[name])
		v.streamWindow(name, users[name])
	}
}

func (v validator) ownStream(name, subjects string) {
	if key := "streams." + name + ".subjects"; v.written(key) {
		v.addf(key, "is fixed at %s; remove the key", subjects)
	}
	v.stream(name).Subjects = []string{subjects}
}

// streamWindow makes a route's dedup.window its stream's duplicate window. A stream has only one.
func (v validator) streamWindow(name string, users []*Route) {
	stream := v.stream(name)
	for _, route := range users {
		key, window := "routes."+route.Name+".dedup.window", route.Dedup.Window.Duration
		switch has := stream.DuplicateWindow.Duration; {
		case window == 0 || route.To.Stream == "":
		case has != 0 && has != window:
			v.addf(key, "stream %s cannot honour it: this file gives the stream a duplicate window of %s", name, has)
		case stream.MaxAge.Duration > 0 && window > stream.MaxAge.Duration:
			v.addf(key, "stream %s cannot honour it: it is longer than the stream's max_age", name)
		default:
			stream.DuplicateWindow.Duration = window
		}
	}
}

func (v validator) stream(name string) *Stream {
	if v.config.Streams[name] == nil {
		v.config.Streams[name] = &Stream{}
	}
	return v.config.Streams[name]
}

func (v validator) streamSettings(key string, stream *Stream) {
	for i, subject := range stream.Subjects {
		if err := checkPattern(subject); err != nil {
			v.addf(itemKey(key+".subjects", i), "%v", err)
		}
	}
	if stream.Replicas > maxReplicas {
		v.addf(key+".replicas", "JetStream allows 1 to %d replicas", maxReplicas)
	}
	if stream.MaxAge.Duration > 0 && stream.DuplicateWindow.Duration > stream.MaxAge.Duration {
		v.addf(key+".duplicate_window", "cannot be longer than max_age")
	}
}

func (v validator) streamSubjects(name string, users []*Route) {
	stream := v.stream(name)
	stream.DerivedSubjects = len(stream.Subjects) == 0
	for _, route := range users {
		key, subject := "routes."+route.Name+".to.subject", &route.To.Subject
		switch {
		case route.From.Stream != "":
			v.sourceSubjects("routes."+route.Name+".from.subject", &route.From, stream)
		case subject.Text == "" || v.faulty[key] || IsOwnStream(name):
		case stream.DerivedSubjects:
			stream.Subjects = widen(stream.Subjects, subject.Filter())
		case !subject.CanFit(stream.Subjects):
			v.addf(key, "%q is outside stream %s, which takes %s; add %[4]q to streams.%[2]s.subjects",
				subject.Text, name, strings.Join(stream.Subjects, ", "), subject.Filter())
		}
	}
}

// sourceSubjects derives nothing from a filter such as ">", which no stream could be created for.
func (v validator) sourceSubjects(key string, from *From, stream *Stream) {
	switch {
	case stream.DerivedSubjects && checkPattern(from.Subject) == nil:
		stream.Subjects = widen(stream.Subjects, from.Subject)
	case !stream.DerivedSubjects && !OverlapsAny(from.Subject, stream.Subjects):
		v.addf(key, "%q is outside stream %s, which takes %s", from.Subject, from.Stream, strings.Join(stream.Subjects, ", "))
	}
}

// widen adds a pattern to a set, which JetStream wants free of overlaps.
func widen(patterns []string, pattern string) []string {
	if AnyCovers(patterns, pattern) {
		return patterns
	}
	patterns = slices.DeleteFunc(patterns, func(p string) bool { return Covers(pattern, p) })
	i := slices.IndexFunc(patterns, func(p string) bool { return Overlaps(pattern, p) })
	if i < 0 {
		return append(patterns, pattern)
	}
	if wider := plainPrefix(pattern); Covers(wider, patterns[i]) {
		return widen(patterns, wider)
	}
	return widen(patterns, plainPrefix(patterns[i]))
}
