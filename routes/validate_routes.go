package routes

import (
	"cmp"
	"slices"
)

// defaultHoldAfter bad messages in a row mean a changed schema or a wrong config, not bad luck.
const defaultHoldAfter = 100

func (v validator) routes() {
	if len(v.config.Routes) == 0 {
		v.addf("routes", "at least one route is required")
	}
	ids, groups := map[string]string{}, map[[2]string]string{}
	for _, name := range sortedKeys(v.config.Routes) {
		route, key := v.config.Routes[name], "routes."+name
		route.Name, route.ID = name, cmp.Or(route.ID, name)
		route.From.Group = cmp.Or(route.From.Group, v.config.Name+"."+route.ID)
		group := [2]string{route.From.Kafka, route.From.Group}
		switch {
		case !isName(route.ID):
			v.addf(key+".id", nameRule)
		case ids[route.ID] != "":
			v.addf(key+".id", "route %s has the id %q too; each route needs its own", ids[route.ID], route.ID)
		case groups[group] != "":
			v.addf(key+".from.group", "route %s uses this group too; each route needs its own", groups[group])
		}
		ids[route.ID], groups[group] = name, name

		v.fromKafka(key+".from", &route.From)
		v.toStream(key+".to", &route.To)
		v.badMessagePolicy(key, route)
		if route.To.Subject.Uses(ValueField) {
			route.Decode = cmp.Or(route.Decode, JSON)
		}
	}
}

func (v validator) badMessagePolicy(key string, route *Route) {
	switch written := v.written(key + ".hold_after"); {
	case route.OnInvalid == Stop && written:
		v.addf(key+".hold_after", "on_invalid: stop holds at the first bad message; remove one of the two")
	case route.OnInvalid == Stop:
		route.HoldAfter = 1
	case !written:
		route.HoldAfter = defaultHoldAfter
	}
}

func (v validator) fromKafka(key string, from *From) {
	if !v.written(key) {
		v.addf(key, `is required, such as {kafka: main, topics: ["camera_*"]}`)
	}
	v.clusterName(key+".kafka", from.Kafka)
	if len(from.Topics) == 0 && !v.written(key+".topic_regex") {
		v.addf(key+".topics", "is required, unless topic_regex is set")
	}
	v.globs(key+".topics", from.Topics)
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

func (v validator) streamName(key, name string) {
	switch {
	case name == "":
		v.addf(key, "is required: the name of a stream")
	case !isName(name):
		v.addf(key, nameRule)
	case slices.Contains([]string{DeadStream, "KV_" + StateBucket, "OBJ_" + DeadBodiesBucket}, name):
		v.addf(key, "%s is Kanat's own stream; choose another name", name)
	}
}
