package routes

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a container often has no zones
)

// The endings of a pair's two topics.
const (
	MetaSuffix = "_meta"
	DataSuffix = "_data"
)

// Unknown is the state of a unit whose inputs cannot be trusted.
const Unknown = "unknown"

// ASUTP says where the records of a pair keep what.
type ASUTP struct {
	Meta Meta `koanf:"meta"`
	Data Data `koanf:"data"`
	// Wait is how long after a record was written its tag may still appear.
	Wait Duration `koanf:"wait"`
}

// Meta describes one tag.
type Meta struct {
	ID  Template `koanf:"id"`
	Tag Template `koanf:"tag"`
	Key Template `koanf:"key"`
}

// Data describes one sample. With Samples, a record holds a list or a map of them.
type Data struct {
	Samples  Template `koanf:"samples"`
	Key      Template `koanf:"key"`
	Value    Template `koanf:"value"`
	Quality  Template `koanf:"quality"`
	Time     Template `koanf:"time"`
	TimeUnit TimeUnit `koanf:"time_unit"`
	TimeZone TimeZone `koanf:"time_zone"`
}

// TimeUnit is what a time that is a number counts since 1970.
type TimeUnit struct {
	Name   string
	Length time.Duration
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (u *TimeUnit) UnmarshalText(text []byte) (err error) {
	if err = choose(&u.Name, text, "s", "ms", "us", "ns"); err == nil {
		u.Length, err = time.ParseDuration("1" + u.Name)
	}
	return err
}

// TimeZone is the zone of times that are written without one.
type TimeZone struct{ Location *time.Location }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (z *TimeZone) UnmarshalText(text []byte) (err error) {
	if z.Location, err = time.LoadLocation(string(text)); err != nil || string(text) == "Local" {
		return fmt.Errorf("%q is not a zone such as UTC or Asia/Almaty", text)
	}
	return nil
}

// Rules turn tags into a state. Units can share them.
type Rules struct {
	// Tags are by the names that the conditions use.
	Tags        map[string]Tag `koanf:"tags"`
	States      []*State       `koanf:"states"`
	StaleAfter  Duration       `koanf:"stale_after"`
	GoodQuality []string       `koanf:"good_quality"`
}

// Unit is a piece of plant. Once validated, it holds its own copy of any rules that it names.
type Unit struct {
	Rules `koanf:",squash"`
	UUID  string `koanf:"uuid"`
	Uses  string `koanf:"rules"`
}

// Tag names a signal, in any pair unless one is given.
type Tag struct {
	Tag  string `koanf:"tag" short:"true"`
	Pair string `koanf:"pair"`
}

// State applies if its condition holds, or if it has none.
type State struct {
	Name string     `koanf:"name" short:"true"`
	When Expression `koanf:"when"`
}

// PairOf returns the pair that a topic is a half of, and the other half.
func PairOf(topic string) (pair, other string, ok bool) {
	if pair, ok = strings.CutSuffix(topic, MetaSuffix); ok {
		return pair, pair + DataSuffix, true
	}
	pair, ok = strings.CutSuffix(topic, DataSuffix)
	return pair, pair + MetaSuffix, ok
}
