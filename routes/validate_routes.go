package routes

import (
	"cmp"
	"strings"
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
		group := [2]string{route.Cluster(), route.From.Group}
		switch {
		case !isName(route.ID):
			v.addf(key+".id", nameRule)
		case ids[route.ID] != "":
			v.addf(key+".id", "route %s has the id %q too; each route needs its own", ids[route.ID], route.ID)
		case groups[group] != "":
			v.addf(key+".from.group", "route %s uses this group too; each route needs its own", groups[group])
		}
		ids[route.ID], groups[group] = name, name

		v.ends(key, route)
		v.badMessagePolicy(key, route)
		v.templates(key, route)
	}
}

// templates holds what each template looks up against what the route's source gives.
func (v validator) templates(key string, route *Route) {
	for _, each := range []struct {
		name     string
		template *Template
	}{{"to.subject", &route.To.Subject}, {"to.topic", &route.To.Topic}, {"to.key", &route.To.Key}} {
		for _, field := range each.template.Fields() {
			tokens := strings.Count(route.From.Subject, ".") + 1
			switch {
			case field.Kind == ValueField:
				route.Decode = cmp.Or(route.Decode, JSON)
			case field.Kind != SubjectField:
			case route.From.Kafka != "":
				v.addf(key+"."+each.name, "a Kafka record has no subject; use {topic} or {key}")
			case field.Token > tokens && !strings.HasSuffix(route.From.Subject, ">"):
				v.addf(key+"."+each.name, "%s has only %d tokens, so there is no {subject.%d}", route.From.Subject, tokens, field.Token)
			}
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
