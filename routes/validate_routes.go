package routes

import (
	"cmp"
	"strings"
	"time"
)

const (
	// defaultHoldAfter bad messages in a row mean a changed schema or a wrong config, not bad luck.
	defaultHoldAfter   = 100
	defaultMaxEntities = 1_000_000
	defaultWindow      = 2 * time.Minute
)

func (v validator) routes() {
	if len(v.config.Routes) == 0 && v.config.Gateway == nil {
		v.addf("routes", "at least one route is required")
	}
	ids, groups := map[string]string{}, map[[2]string]string{}
	for _, name := range sortedKeys(v.config.Routes) {
		route, key := v.config.Routes[name], "routes."+name
		route.Name, route.ID = name, cmp.Or(route.ID, name)
		route.From.Group = cmp.Or(route.From.Group, v.config.Name+"."+route.ID)
		group := [2]string{route.Cluster(), route.From.Group}
		switch {
		case !IsName(route.ID):
			v.addf(key+".id", nameRule)
		case ids[route.ID] != "":
			v.addf(key+".id", "route %s has the id %q too; each route needs its own", ids[route.ID], route.ID)
		case groups[group] != "":
			v.addf(key+".from.group", "route %s uses this group too; each route needs its own", groups[group])
		}
		ids[route.ID], groups[group] = name, name

		v.pairs(key, route)
		v.ends(key, route)
		v.units(key, route)
		v.badMessagePolicy(key, route)
		v.dedup(key+".dedup", route)
		v.formats(key, route, v.lookups(key, route) && route.Units == nil || len(route.From.Pairs) > 0)
	}
	v.queues()
}

// lookups holds what the templates and the filter look up against what the route's source gives.
func (v validator) lookups(key string, route *Route) (usesValue bool) {
	subjectKey := cmp.Or(map[Kind]string{ToCore: "to.core", KafkaAsks: "to.request"}[route.Kind], "to.subject")
	lookups := map[string][]Field{
		subjectKey: route.To.Subject.Fields(), "to.topic": route.To.Topic.Fields(), "to.key": route.To.Key.Fields(),
		"dedup.id": route.Dedup.ID.Fields(), "dedup.entity": route.Dedup.Entity.Fields(), "dedup.version": route.Dedup.Version.Fields(),
		"filter": v.filterFields(key+".filter", &route.Filter),
	}
	tokens := strings.Count(route.From.Subject, ".") + 1
	for _, name := range sortedKeys(lookups) {
		for _, field := range lookups[name] {
			switch {
			case field.Kind == ValueField:
				usesValue = true
			case (field.Kind == PairField || field.Kind == TagField) && len(route.From.Pairs) == 0:
				v.addf(key+"."+name, "%s is known only on a route with from.pairs", field.Kind)
			case field.Kind == UnitField && route.Units == nil:
				v.addf(key+"."+name, "unit is known only on a route with units")
			case field.Kind == SampleField:
				v.addf(key+"."+name, "sample is known only under asutp.data")
			case field.Kind == literalField && strings.HasPrefix(name, "dedup"):
				v.addf(key+"."+name, "a quoted fallback would make different messages look alike; remove it, and they are delivered as they are")
			case field.Kind != SubjectField:
			case route.From.Kafka != "":
				v.addf(key+"."+name, "a Kafka record has no subject; use its topic or key")
			case field.Token > tokens && !strings.HasSuffix(route.From.Subject, ">"):
				v.addf(key+"."+name, "%s has only %d tokens, so there is no {subject.%d}", route.From.Subject, tokens, field.Token)
			}
		}
	}
	return usesValue
}

func (v validator) filterFields(key string, filter *Expression) []Field {
	fields, err := filter.Fields()
	if err != nil {
		v.addf(key, "%v", err)
	}
	return fields
}

func (v validator) dedup(key string, route *Route) {
	d := &route.Dedup
	switch id, entity := v.written(key+".id"), v.written(key+".entity"); {
	case !v.written(key):
		return
	case id == entity:
		v.addf(key, `takes either id, which names one message, or entity, which names a thing that is updated, such as {id: "{value.uuid}"}`)
	case id && v.written(key+".version"):
		v.addf(key+".version", "goes with entity, not with id")
	case entity && v.written(key+".window"):
		v.addf(key+".window", "goes with id; an entity is remembered for as long as max_entities allows")
	case id && route.To.Stream != "" && v.written(key+".max_entities"):
		v.addf(key+".max_entities", "has no effect here: the stream itself remembers the ids")
	case v.written(key+".max_entities") && d.MaxEntities < 2:
		v.addf(key+".max_entities", "must be 2 or more")
	}
	for name, template := range map[string]*Template{"id": &d.ID, "entity": &d.Entity, "version": &d.Version} {
		if template.IsFixed() {
			v.addf(key+"."+name, `has no placeholder, so every message would look alike; write a field in braces, such as "{value.uuid}"`)
		}
	}
	if d.MaxEntities = cmp.Or(d.MaxEntities, defaultMaxEntities); d.ID.Text != "" && route.To.Kafka != "" {
		d.Window.Duration = cmp.Or(d.Window.Duration, defaultWindow)
	}
}

func (v validator) badMessagePolicy(key string, route *Route) {
	switch written := v.written(key + ".hold_after"); {
	case route.Kind > ToCore:
		v.absent(key, "cannot wait at a bad message", "on_invalid", "hold_after")
	case route.OnInvalid == Stop && written:
		v.addf(key+".hold_after", "on_invalid: stop holds at the first bad message; remove one of the two")
	case route.OnInvalid == Stop:
		route.HoldAfter = 1
	case !written:
		route.HoldAfter = defaultHoldAfter
	}
}
