package routes

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// ends checks a route's two ends.
func (v validator) ends(key string, route *Route) {
	from, to := key+".from", key+".to"
	route.Kind = v.kind(from, to)
	fromKafka := []string{"kafka", "topics", "pairs", "topic_regex", "exclude", "group", "start", "max_age"}
	toKafka := []string{"kafka", "topic", "key", "partitioner", "compression"}
	only := func(why string, fromKeys, toKeys []string) {
		v.only(from, "this route "+why, fieldsOf(reflect.TypeFor[From]()), fromKeys)
		v.only(to, "this route "+why, fieldsOf(reflect.TypeFor[To]()), toKeys)
	}
	switch route.Kind {
	case ToStream:
		only("reads Kafka, so it writes to a stream", fromKafka, []string{"stream", "subject", "allow_volatile", "on_loss"})
		v.toStream(to, &route.To)
	case ToCore:
		only("goes from Kafka to Core NATS", fromKafka, []string{"core"})
		v.toSubject(to+".core", &route.To, route.To.Core)
	case KafkaAsks:
		only("sends Kafka's records as requests", fromKafka, []string{"request", "timeout", "concurrency"})
		v.toSubject(to+".request", &route.To, route.To.Request)
	case FromStream:
		only("reads a stream, so it writes to Kafka", []string{"stream", "subject", "group", "start", "max_age"}, toKafka)
		v.fromStream(from, &route.From)
		route.Delivery = cmp.Or(route.Delivery, ExactlyOnce)
	case FromCore:
		only("goes from Core NATS to Kafka", []string{"core", "queue", "buffer", "max_age"}, toKafka)
		v.fromCore(from+".core", route, route.From.Core)
	case NATSAsks:
		only("writes requests to Kafka", []string{"request", "queue", "buffer", "timeout", "max_pending"}, toKafka)
		v.fromCore(from+".request", route, route.From.Request)
	}
	if route.Kind == ToStream || route.Kind == ToCore || route.Kind == KafkaAsks {
		v.fromKafka(from, &route.From)
	} else {
		v.toKafka(to, &route.To)
	}
	if route.Delivery == AtLeastOnce && route.Kind == ToStream {
		v.addf(key+".delivery", "applies to routes toward Kafka; a stream needs no transactions to get each message once")
	}
	v.live(key, route)
}

// kind goes by the source first.
func (v validator) kind(from, to string) Kind {
	switch {
	case v.written(from + ".core"):
		return FromCore
	case v.written(from + ".request"):
		return NATSAsks
	case v.written(from+".stream") || !v.written(from+".kafka") && v.written(to+".kafka"):
		return FromStream
	case v.written(to + ".core"):
		return ToCore
	case v.written(to + ".request"):
		return KafkaAsks
	}
	return ToStream
}

// only reports the first key that belongs to another kind of section. What else is wrong there
// follows from that.
func (v validator) only(end, why string, all map[string]reflect.Type, allowed []string) {
	for _, name := range sortedKeys(all) {
		if v.written(end+"."+name) && !slices.Contains(allowed, name) {
			v.addf(end+"."+name, "does not belong here: %s", why)
			v.faulty[end] = true
		}
	}
}

func (v validator) fromKafka(key string, from *From) {
	if !v.written(key) {
		v.addf(key, `is required, such as {kafka: main, topics: ["camera_*"]}`)
	}
	v.clusterName(key+".kafka", from.Kafka)
	if len(from.Topics) == 0 && !v.written(key+".topic_regex") {
		v.addf(key+".topics", "is required, unless topic_regex or pairs is set")
	}
	if len(from.Pairs) == 0 {
		v.globs(key+".topics", from.Topics)
	}
	v.globs(key+".exclude", from.Exclude)
}

func (v validator) clusterName(key, name string) {
	if name == "" {
		v.addf(key, "is required: the name of a cluster under kafka")
	} else if v.config.Kafka[name] == nil && !v.faulty["kafka"] {
		v.addf(key, "no cluster is named %q; %s", name, suggest(name, sortedKeys(v.config.Kafka)))
	}
}

func (v validator) globs(key string, globs []string) {
	for i, glob := range globs {
		if !globPattern.MatchString(glob) {
			v.addf(itemKey(key, i), "%q is not a topic name or glob: use a-z, A-Z, 0-9, . _ - and the wildcards * and ?, "+
				"or move it to topic_regex", glob)
		}
	}
}

func (v validator) toStream(key string, to *To) {
	if !v.written(key) {
		v.addf(key, `is required, such as {stream: CAMERAS, subject: "cameras.{topic}.{key}"}`)
	}
	v.streamName(key+".stream", to.Stream)
	to.OnLoss = cmp.Or(to.OnLoss, Hold)
	if to.Subject.Text == "" {
		v.addf(key+".subject", `is required, such as "cameras.{topic}.{key}"`)
	}
	v.toSubject(key+".subject", to, to.Subject)
}

func (v validator) toSubject(key string, to *To, subject Template) {
	to.Subject = subject
	if err := subject.checkSubject(); err != nil {
		v.addf(key, "%v", err)
	}
}

func (v validator) fromStream(key string, from *From) {
	v.streamName(key+".stream", from.Stream)
	from.Subject = cmp.Or(from.Subject, ">")
	v.filter(key+".subject", from.Subject, CheckFilter)
}

func (v validator) filter(key, filter string, check func(string) error) {
	if strings.ContainsAny(filter, "{}") {
		v.addf(key, `is a filter, not a template; write * or >, as in "commands.>"`)
	} else if err := check(filter); err != nil {
		v.addf(key, "%v", err)
	}
}

func (v validator) toKafka(key string, to *To) {
	if !v.written(key) {
		v.addf(key, "is required, such as {kafka: main, topic: commands}")
	}
	v.writableCluster(key+".kafka", to.Kafka)
	if to.Topic.Text == "" {
		v.addf(key+".topic", `is required, such as commands or "cmd_{subject.2}"`)
	} else if err := CheckTopic(placeholder.ReplaceAllString(to.Topic.Text, "x")); err != nil {
		v.addf(key+".topic", "%v", err)
	}
}

func (v validator) writableCluster(key, name string) {
	v.clusterName(key, name)
	if cluster := v.config.Kafka[name]; cluster != nil && cluster.ReadOnly {
		v.addf(key, "cluster %s is read_only, so no route may write to it", name)
	}
}

func (v validator) streamName(key, name string) {
	switch {
	case name == "":
		v.addf(key, "is required: the name of a stream; for Core NATS write core, or request, in place of stream and subject")
	case !IsName(name):
		v.addf(key, nameRule)
	case IsOwnStream(name):
		v.addf(key, "%s is Kanat's own stream; choose another name", name)
	}
}
