package routes

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

const defaultWait = 30 * time.Second

// pairs checks a route that reads ASUTP pairs, and makes both halves its topics.
func (v validator) pairs(key string, route *Route) {
	from := &route.From
	if len(from.Pairs) == 0 {
		if route.ASUTP != nil {
			v.addf(key+".asutp", "goes with from.pairs")
		}
		return
	}
	v.absent(key, "reads pairs", "from.topics", "from.topic_regex", "dedup", "encode")
	v.globs(key+".from.pairs", from.Pairs)
	for i, pair := range from.Pairs {
		if name, _, half := PairOf(pair); half {
			v.addf(itemKey(key+".from.pairs", i), "names a topic; write the pair, which is %s", name)
		}
		from.Topics = append(from.Topics, pair+MetaSuffix, pair+DataSuffix)
	}
	for _, pair := range from.Exclude {
		from.Exclude = append(from.Exclude, pair+MetaSuffix, pair+DataSuffix)
	}
	if len(route.Decode) == 0 {
		route.Decode = []*Decode{{Schema: Schema{Format: Avro}}}
	}
	for _, decode := range route.Decode {
		if decode.Format != JSON && !decode.IsLocal() {
			decode.Subject = cmp.Or(decode.Subject, "{topic}-value|{topic}-{record}|{record}")
			decode.Key, decode.AnyKey = cmp.Or(decode.Key, decode.Format), decode.Key == ""
		}
	}
	if route.ASUTP == nil {
		v.addf(key+".asutp", "is required with from.pairs: it says which fields hold the tag, the value and the time")
		return
	}
	v.asutp(key+".asutp", route.ASUTP)
}

func (v validator) absent(key, why string, names ...string) {
	for _, name := range names {
		if v.written(key + "." + name) {
			v.addf(key+"."+name, "does not belong here: this route %s", why)
		}
	}
}

func (v validator) asutp(key string, a *ASUTP) {
	data, many := &a.Data, a.Data.Samples.Text != ""
	a.Wait.Duration, data.TimeUnit = cmp.Or(a.Wait.Duration, defaultWait), cmp.Or(data.TimeUnit, TimeUnit{"ms", time.Millisecond})
	for _, each := range []struct {
		name             string
		template         *Template
		required, single bool
	}{
		{"meta.id", &a.Meta.ID, true, false}, {"meta.tag", &a.Meta.Tag, true, false}, {"meta.key", &a.Meta.Key, true, false},
		{"data.samples", &data.Samples, false, true}, {"data.key", &data.Key, !many, false}, {"data.value", &data.Value, true, true},
		{"data.quality", &data.Quality, false, true}, {"data.time", &data.Time, false, true},
	} {
		at, t := key+"."+each.name, each.template
		switch {
		case t.Text == "" && each.required:
			v.addf(at, `is required, such as "{value.Name}"`)
		case t.Text == "":
		case t.IsFixed(), each.single && t.Sole() == nil:
			v.addf(at, `takes a field in braces, such as "{value.Name}"`)
		case t.Uses(SampleField) && (!many || t == &data.Samples || strings.HasPrefix(each.name, "meta")):
			v.addf(at, "{sample} is one of the record's data.samples, so it cannot be used here")
		case t.Uses(SubjectField) || t.Uses(PairField) || t.Uses(TagField) || t.Uses(UnitField):
			v.addf(at, "can use the record's value, key, header, topic and partition")
		}
	}
}

// units checks a route that turns signals into states, and gives each unit its rules.
func (v validator) units(key string, route *Route) {
	if !v.written(key + ".units") {
		v.absent(key, "has no units", "rules")
		return
	}
	if route.Kind != FromStream || len(route.Units) == 0 {
		v.addf(key+".units", "takes at least one unit, on a route from the stream of signals to Kafka")
	}
	v.absent(key, "computes states", "decode", "filter", "dedup", "encode", "from.max_age")
	if route.To.Key.Text == "" {
		_ = route.To.Key.UnmarshalText([]byte("{unit.uuid}")) // it is well-formed
	}
	for name, template := range map[string]*Template{"topic": &route.To.Topic, "key": &route.To.Key} {
		if slices.ContainsFunc(template.Fields(), func(f Field) bool { return f.Kind != UnitField }) {
			v.addf(key+".to."+name, "can use only {unit} and {unit.uuid}, so that a unit's states keep their order")
		}
	}
	owners := map[string]string{}
	for _, name := range sortedKeys(route.Units) {
		unit, at := route.Units[name], key+".units."+name
		if uuid := strings.ToLower(unit.UUID); !isUUID([]byte(uuid)) {
			v.addf(at+".uuid", "is required, such as 0b0f6c1e-6f0a-4c53-9d0e-3f1f6f1f2a10")
		} else if other := owners[uuid]; other != "" {
			v.addf(at+".uuid", "unit %s has it too; each unit needs its own", other)
		} else {
			owners[uuid] = name
		}
		if err := CheckTopic(route.To.Topic.ForUnit(name, unit.UUID)); err != nil && route.To.Topic.Uses(UnitField) {
			v.addf(at, "%v", err)
		}
		statesAt := at
		if shared := route.Rules[unit.Uses]; shared != nil {
			if len(unit.States) == 0 {
				statesAt = key + ".rules." + unit.Uses
			}
			unit.inherit(shared)
		} else if unit.Uses != "" {
			v.addf(at+".rules", "no rules are named %q; %s", unit.Uses, suggest(unit.Uses, sortedKeys(route.Rules)))
			continue
		}
		v.rules(statesAt, name, &unit.Rules)
	}
}

// inherit fills in what the unit does not say itself.
func (u *Unit) inherit(shared *Rules) {
	tags := maps.Clone(shared.Tags)
	if tags != nil {
		maps.Copy(tags, u.Tags)
		u.Tags = tags
	}
	if u.StaleAfter = cmp.Or(u.StaleAfter, shared.StaleAfter); len(u.States) == 0 {
		u.States = shared.States
	}
	if len(u.GoodQuality) == 0 {
		u.GoodQuality = shared.GoodQuality
	}
}

func (v validator) rules(key, unit string, rules *Rules) {
	if len(rules.GoodQuality) == 0 {
		rules.GoodQuality = []string{"good", "true", "192"}
	}
	if len(rules.Tags) == 0 {
		v.addf(key+".tags", `is required, such as {temp: "Kiln.T1"}`)
	}
	for name, tag := range rules.Tags {
		if tag.Tag == "" {
			v.addf(key+".tags."+name, "needs a tag")
		}
		rules.Tags[name] = Tag{strings.ReplaceAll(tag.Tag, "{unit}", unit), strings.ReplaceAll(tag.Pair, "{unit}", unit)}
	}
	if len(rules.States) == 0 {
		v.addf(key+".states", `is required, such as [{name: hot, when: "temp > 900"}, {name: cold}]`)
	}
	for i, state := range rules.States {
		at := itemKey(key+".states", i)
		if state.Name == "" {
			v.addf(at+".name", "is required")
		} else if i > 0 && !v.written(itemKey(key+".states", i-1)+".when") && !v.faulty[itemKey(key+".states", i-1)+".when"] {
			v.addf(at, "is never reached: the state before it has no condition")
		}
		for _, name := range state.When.Names {
			if _, named := rules.Tags[name]; !named {
				v.addf(at+".when", "unit %s has no tag called %s; %s", unit, name, suggest(name, sortedKeys(rules.Tags)))
			}
		}
	}
}
