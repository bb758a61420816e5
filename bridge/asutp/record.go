package asutp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"kanat/bridge"
	"kanat/codec"
	"kanat/routes"
)

// Reader validates one record at a time, and gives its fields.
type Reader interface {
	bridge.Stage
	routes.Values
	JSON(routes.Field) gjson.Result
}

// describe reads a record of _meta, or rejects it. Of a tombstone it reads only the key.
func describe(ctx context.Context, meta *routes.Meta, reader Reader, m *bridge.Message) (*tag, error) {
	if err := reader.Process(ctx, m); err != nil || m.Fault != nil {
		return nil, err
	}
	record, _ := reader.Lookup(routes.Field{Kind: routes.KeyField})
	t := &tag{record: string(record)}
	if m.Value == nil {
		return t, nil
	}
	var texts [3]string
	var scratch [64]byte
	for i, template := range [...]*routes.Template{&meta.ID, &meta.Tag, &meta.Key} {
		text, _, err := template.AppendText(scratch[:0], reader)
		if err == nil && len(text) == 0 {
			err = fmt.Errorf("%s is empty", template.Text)
		} else if texts[i] = string(text); !utf8.Valid(text) {
			err = fmt.Errorf("%s is not UTF-8 text", template.Text)
		}
		if err != nil {
			m.Reject("meta", err)
			return nil, nil
		}
	}
	if t.id, t.name, t.key = texts[0], quote(texts[1]), texts[2]; (&scope{Reader: reader}).first(meta.ID.Sole()).Type != gjson.Number {
		t.id = quote(t.id)
	}
	return t, nil
}

func quote(text string) string {
	var scratch [64]byte
	quoted, _ := codec.AppendString(scratch[:0], text) // callers pass UTF-8
	return string(quoted)
}

// sample is one value of one data key. Its value and quality are JSON.
type sample struct {
	key            []byte
	value, quality string
	time           time.Time
}

// scope is a record's fields together with those of one of its samples.
type scope struct {
	Reader
	item  gjson.Result
	paths map[string]codec.JSONPath
	text  []byte
	keys  bridge.Arena
}

func (s *scope) JSON(field routes.Field) gjson.Result {
	switch field.Kind {
	case routes.ValueField:
		return s.Reader.JSON(field)
	case routes.SampleField:
		if field.Name == "" {
			return s.item
		}
		path, compiled := s.paths[field.Name]
		if !compiled {
			path = codec.NewJSONPath(field.Name)
			s.paths[field.Name] = path
		}
		return s.item.Get(string(path))
	}
	if text, presence := s.Reader.Lookup(field); presence == routes.Present && utf8.Valid(text) {
		return gjson.Parse(quote(string(text)))
	}
	return gjson.Result{}
}

// Lookup implements [routes.Values].
func (s *scope) Lookup(field routes.Field) ([]byte, routes.Presence) {
	if field.Kind != routes.SampleField {
		return s.Reader.Lookup(field)
	}
	text, plain := codec.Text(s.JSON(field))
	if !plain {
		return nil, routes.Missing
	}
	return []byte(text), routes.Present
}

// first returns the first of the fields that is not null or, failing that, one that is.
func (s *scope) first(choices []routes.Field) (found gjson.Result) {
	for _, field := range choices {
		if next := s.JSON(field); next.Type != gjson.Null {
			return next
		} else if next.Exists() {
			found = next
		}
	}
	return found
}

// appendSamples appends all of a record's samples, or fails for the first that is bad.
func (s *scope) appendSamples(samples []sample, data *routes.Data, written time.Time) ([]sample, error) {
	if data.Samples.Text == "" {
		one, err := s.sample(data, "", written)
		return append(samples, one), err
	}
	all := s.first(data.Samples.Sole())
	if !all.Exists() || all.Type != gjson.JSON && all.Type != gjson.Null {
		return nil, fmt.Errorf("asutp.data.samples: %s is not a list or a map", data.Samples.Text)
	} else if all.Type == gjson.Null {
		return samples, nil
	}
	for name, item := range all.ForEach {
		s.item = item
		one, err := s.sample(data, name.Str, written)
		if err != nil {
			return nil, fmt.Errorf("sample %d: %w", len(samples), err)
		}
		samples = append(samples, one)
	}
	return samples, nil
}

func (s *scope) sample(data *routes.Data, mapKey string, written time.Time) (one sample, err error) {
	if s.text = append(s.text[:0], mapKey...); data.Key.Text != "" {
		s.text, _, err = data.Key.AppendText(s.text[:0], s)
	}
	if err != nil || len(s.text) == 0 || !utf8.Valid(s.text) {
		return one, fmt.Errorf("asutp.data.key: %w", cmp.Or(err, errors.New("it gives no text")))
	}
	one = sample{key: s.keys.Keep(s.text), time: written, quality: "null"}
	if one.value, err = plain(s.first(data.Value.Sole())); err != nil {
		return one, fmt.Errorf("asutp.data.value: %s %w", data.Value.Text, err)
	}
	if quality := s.first(data.Quality.Sole()); quality.Exists() {
		if one.quality, err = plain(quality); err != nil {
			return one, fmt.Errorf("asutp.data.quality: %s %w", data.Quality.Text, err)
		}
	}
	if data.Time.Text != "" {
		one.time, err = parseTime(s.first(data.Time.Sole()), data)
	}
	return one, err
}

// plain returns the JSON of a number, a boolean, a string or null, without any union's tag.
func plain(field gjson.Result) (string, error) {
	if field.IsObject() && strings.HasPrefix(field.Raw, `{"$`) {
		field = field.Get("@values.0")
	}
	switch {
	case !field.Exists():
		return "", errors.New("is not in the record")
	case field.Type == gjson.JSON:
		return "", errors.New("is not a number, a boolean, text or null")
	}
	return strings.TrimSpace(field.Raw), nil
}

// A time outside these years comes from a wrong unit or an unset clock.
const firstYear, lastYear = 1990, 2099

func parseTime(field gjson.Result, data *routes.Data) (parsed time.Time, err error) {
	text, _ := codec.Text(field)
	advice := ""
	if len(text) >= len(time.DateTime) && text[4] == '-' {
		text = strings.Replace(text, " ", "T", 1)
		if parsed, err = time.Parse(time.RFC3339, text); err != nil {
			parsed, err = time.ParseInLocation("2006-01-02T15:04:05", text, cmp.Or(data.TimeZone.Location, time.UTC))
			if err == nil && data.TimeZone.Location == nil {
				return parsed, fmt.Errorf("asutp.data.time: %s has no zone; set asutp.data.time_zone", data.Time.Text)
			}
		}
	} else {
		parsed, err = parseEpoch(text, data.TimeUnit.Length)
		advice = data.TimeUnit.Name
	}
	switch year := parsed.Year(); {
	case err != nil:
		return parsed, fmt.Errorf("asutp.data.time: %s is not a timestamp, RFC 3339 text or a number", data.Time.Text)
	case firstYear <= year && year <= lastYear:
		return parsed, nil
	case advice != "":
		return parsed, fmt.Errorf("asutp.data.time: %s, counted in %s, falls in the year %d; set asutp.data.time_unit to s, ms, us or ns", data.Time.Text, advice, year)
	default:
		return parsed, fmt.Errorf("asutp.data.time: %s falls in the year %d, outside %d to %d", data.Time.Text, year, firstYear, lastYear)
	}
}

func parseEpoch(text string, unit time.Duration) (time.Time, error) {
	const farSeconds = 1e15 // implausible, but within what a time can hold
	perSecond := int64(time.Second / unit)
	if count, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.Unix(min(max(count/perSecond, -farSeconds), farSeconds), count%perSecond*int64(unit)), nil
	}
	count, err := strconv.ParseFloat(text, 64)
	if err != nil || !(math.Abs(count/float64(perSecond)) < farSeconds) {
		return time.Time{}, cmp.Or(err, strconv.ErrRange)
	}
	seconds, fraction := math.Modf(count / float64(perSecond))
	// A float of this size is exact only to the microsecond.
	return time.Unix(int64(seconds), int64(math.Round(fraction*1e6))*1e3), nil
}
