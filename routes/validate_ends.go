package routes

import (
	"cmp"
	"strings"
)

// ends checks a route's two ends. The source tells which way the route goes.
func (v validator) ends(key string, route *Route) {
	from, to := key+".from", key+".to"
	if v.written(from+".stream") || !v.written(from+".kafka") && v.written(to+".kafka") {
		v.misplaced(from, "reads a stream", "kafka", "topics", "pairs", "topic_regex", "exclude")
		v.misplaced(to, "reads a stream, so it writes to Kafka", "stream", "subject", "allow_volatile", "on_loss")
		v.fromStream(from, &route.From)
		v.toKafka(to, &route.To)
		route.Delivery = cmp.Or(route.Delivery, ExactlyOnce)
		return
	}
	v.misplaced(from, "reads Kafka", "subject")
	v.misplaced(to, "reads Kafka, so it writes to a stream", "kafka", "topic", "key", "partitioner", "compression")
	if route.Delivery == AtLeastOnce {
		v.addf(key+".delivery", "applies to routes toward Kafka; a stream needs no transactions to get each message once")
	}
	v.fromKafka(from, &route.From)
	v.toStream(to, &route.To)
}

// misplaced reports the first key that belongs to another kind of end. What else is wrong with the
// end follows from that.
func (v validator) misplaced(end, why string, names ...string) {
	for _, name := range names {
		if v.written(end + "." + name) {
			v.addf(end+"."+name, "does not belong here: this route %s", why)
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
	} else if err := to.Subject.checkSubject(); err != nil {
		v.addf(key+".subject", "%v", err)
	}
}

func (v validator) fromStream(key string, from *From) {
	v.streamName(key+".stream", from.Stream)
	from.Subject = cmp.Or(from.Subject, ">")
	if strings.ContainsAny(from.Subject, "{}") {
		v.addf(key+".subject", `is a filter, not a template; write * or >, as in "commands.>"`)
	} else if err := checkFilter(from.Subject); err != nil {
		v.addf(key+".subject", "%v", err)
	}
}

func (v validator) toKafka(key string, to *To) {
	if !v.written(key) {
		v.addf(key, "is required, such as {kafka: main, topic: commands}")
	}
	v.clusterName(key+".kafka", to.Kafka)
	if cluster := v.config.Kafka[to.Kafka]; cluster != nil && cluster.ReadOnly {
		v.addf(key+".kafka", "cluster %s is read_only, so no route may write to it", to.Kafka)
	}
	if to.Topic.Text == "" {
		v.addf(key+".topic", `is required, such as commands or "cmd_{subject.2}"`)
	} else if err := CheckTopic(placeholder.ReplaceAllString(to.Topic.Text, "x")); err != nil {
		v.addf(key+".topic", "%v", err)
	}
}

func (v validator) streamName(key, name string) {
	switch {
	case name == "":
		v.addf(key, "is required: the name of a stream")
	case !IsName(name):
		v.addf(key, nameRule)
	case IsOwnStream(name):
		v.addf(key, "%s is Kanat's own stream; choose another name", name)
	}
}
