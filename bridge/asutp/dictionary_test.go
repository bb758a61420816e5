package asutp

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"kanat/routes"
)

// However partitions interleave, and whatever retention removes between restarts, a data key
// leads to the newest living tag that has it.
func TestDictionaryMatchesTheModel(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 3))
		d, living := newDictionary(), map[string]tag{}
		var logs [3][]tag
		var read [3]int
		for step := range int64(120) {
			id := random.IntN(9)
			partition, name := id%3, strconv.Itoa(id)
			record := tag{id: name, record: "r" + name, stamp: stamp{uint64(partition), step, step}}
			if delete(living, name); random.IntN(4) > 0 {
				record.name, record.key = "tag"+strconv.FormatInt(step, 10), strconv.Itoa(random.IntN(6))
				living[name] = record
			}
			if logs[partition] = append(logs[partition], record); random.IntN(5) > 0 {
				continue
			}
			if random.IntN(3) == 0 {
				restored := newDictionary()
				for shard := range shards {
					if err := restored.restoreShard(d.appendShard(nil, shard)); err != nil {
						t.Fatal(err)
					}
				}
				for p := range read {
					read[p] = random.IntN(read[p] + 1)
				}
				d = restored
			}
			for _, p := range random.Perm(3) {
				for ; read[p] < len(logs[p]); read[p]++ {
					if next := logs[p][read[p]]; next.name == "" {
						d.remove(next.record, next.stamp)
					} else {
						d.put(&next)
					}
				}
			}
			for range 2 {
				for key := range 6 {
					var want, got tag
					for _, each := range living {
						if each.key == strconv.Itoa(key) && each.time >= want.time {
							want = each
						}
					}
					if found := d.find([]byte(strconv.Itoa(key))); found != nil {
						got = *found
					}
					if got.name != want.name {
						t.Fatalf("seed %d, step %d: key %d leads to %q, not %q", seed, step, key, got.name, want.name)
					}
				}
				d.sweep()
			}
		}
	}
}

// What is stored must open in every later release, so this expectation never changes.
const storedShard = "\x01\x0217\x09\"Kiln.T1\"\x02k1\x01r\x05\x06\x80\x01"

func TestCopyFormat1(t *testing.T) {
	d := newDictionary()
	err := d.restoreShard([]byte(storedShard))
	want := tag{id: "17", name: `"Kiln.T1"`, key: "k1", record: "r", stamp: stamp{5, 6, 128}}
	if got := d.find([]byte("k1")); err != nil || got == nil || *got != want || string(d.appendShard(nil, shardOf("17"))) != storedShard {
		t.Errorf("read %+v, %v", got, err)
	}
}

func FuzzCopy(f *testing.F) {
	f.Add([]byte(storedShard))
	f.Fuzz(func(t *testing.T, stored []byte) {
		d := newDictionary()
		if d.restoreShard(stored) != nil {
			return
		}
		for shard := range shards {
			if err := newDictionary().restoreShard(d.appendShard(nil, shard)); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestTimes(t *testing.T) {
	almaty := time.FixedZone("", 5*3600)
	for _, c := range []struct {
		json, unit string
		zone       *time.Location
		want       string
	}{
		{`1798704000123`, "ms", nil, "2026-12-31T08:00:00.123Z"},
		{`"1798704000"`, "s", nil, "2026-12-31T08:00:00Z"},
		{`1798704000.25`, "s", nil, "2026-12-31T08:00:00.25Z"},
		{`1798704000123456789`, "ns", nil, "2026-12-31T08:00:00.123456789Z"},
		{`"2026-12-31T13:00:00+05:00"`, "ms", nil, "2026-12-31T08:00:00Z"},
		{`"2026-12-31 13:00:00.5"`, "ms", almaty, "2026-12-31T08:00:00.5Z"},
		{`"2026-12-31T13:00:00"`, "ms", nil, "set asutp.data.time_zone"},
		{`1798704000`, "ms", nil, "in the year 1970; set asutp.data.time_unit"},
		{`9223372036854775807`, "s", nil, "set asutp.data.time_unit"},
		{`"0001-01-01T00:00:00Z"`, "ms", nil, "outside 1990 to 2099"},
		{`null`, "ms", nil, "is not a timestamp"},
	} {
		data := &routes.Data{TimeZone: routes.TimeZone{Location: c.zone}}
		if err := data.TimeUnit.UnmarshalText([]byte(c.unit)); err != nil {
			t.Fatal(err)
		}
		parsed, err := parseTime(gjson.Parse(c.json), data)
		if got := parsed.UTC().Format(time.RFC3339Nano); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %s, %v; want %s", c.json, got, err, c.want)
		}
	}
}
