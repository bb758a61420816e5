// Package asutp joins a plant's _meta and _data topics into named signals, and turns signals into
// the states of units.
package asutp

import (
	"cmp"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

// shards is how many parts a dictionary's copy is stored in, so that a change rewrites little of it.
const shards = 256

// stamp is where and when a record of _meta was written.
type stamp struct {
	// log stands for the topic's id and the partition.
	log          uint64
	offset, time int64
}

// compare goes by offset within a partition, and by time between partitions.
func (s stamp) compare(other stamp) int {
	if s.log == other.log {
		return cmp.Compare(s.offset, other.offset)
	}
	return cmp.Or(cmp.Compare(s.time, other.time), cmp.Compare(s.log, other.log))
}

// tag is one entry of a dictionary.
type tag struct {
	// id and name are JSON. key is the data key, and record the Kafka key that a tombstone would have.
	id, name, key, record string
	stamp
	// older is the next tag with the same data key; gone is true once this one is replaced.
	older *tag
	gone  bool
}

// dictionary is the tags of one pair. One goroutine changes it, and another looks tags up.
type dictionary struct {
	mu    sync.RWMutex
	byID  [shards]map[string]*tag
	byKey map[string]*tag
	// deleted has the tombstones that have not been swept yet.
	deleted map[string]stamp
	changed [shards]bool
	untidy  bool

	// asOf is the last time at which all of _meta is known to have been read.
	asOf    time.Time
	failure error
}

func newDictionary() *dictionary {
	return &dictionary{byKey: map[string]*tag{}, deleted: map[string]stamp{}}
}

func (d *dictionary) size() (tags int) {
	for _, shard := range d.byID {
		tags += len(shard)
	}
	return tags
}

func shardOf(id string) int { return int(xxhash.Sum64String(id) % shards) }

// put keeps the newest description of each id, so records may be read again, and in any order
// between partitions.
func (d *dictionary) put(t *tag) {
	shard := shardOf(t.id)
	if was := d.byID[shard][t.id]; was != nil {
		if t.compare(was.stamp) < 0 || t.stamp == was.stamp && t.name == was.name && t.key == was.key {
			return
		}
		was.gone, d.untidy = true, true
	} else if d.byID[shard] == nil {
		d.byID[shard] = map[string]*tag{}
	}
	d.byID[shard][t.id], d.changed[shard] = t, true
	d.link(t)
}

// link files a tag under its data key, newest first.
func (d *dictionary) link(t *tag) {
	first := d.byKey[t.key]
	for first != nil && first.gone {
		first = first.older
	}
	if first == nil || t.compare(first.stamp) >= 0 {
		t.older, d.byKey[t.key] = first, t
		return
	}
	for first.older != nil && t.compare(first.older.stamp) < 0 {
		first = first.older
	}
	t.older, first.older = first.older, t
}

func (d *dictionary) remove(record string, at stamp) {
	if was, known := d.deleted[record]; !known || at.compare(was) > 0 {
		d.deleted[record], d.untidy = at, true
	}
}

func (d *dictionary) isLive(t *tag) bool {
	if t.gone || len(d.deleted) == 0 {
		return !t.gone
	}
	at, deleted := d.deleted[t.record]
	return !deleted || at.compare(t.stamp) < 0
}

// find returns the newest tag with a data key, or nil.
func (d *dictionary) find(key []byte) *tag {
	t := d.byKey[string(key)]
	for t != nil && !d.isLive(t) {
		t = t.older
	}
	return t
}

// sweep drops what has been replaced or deleted. It waits until all of _meta is read, since a
// tombstone may come before the record that it deletes.
func (d *dictionary) sweep() {
	if !d.untidy {
		return
	}
	for key, first := range d.byKey {
		head := first
		for link := &head; *link != nil; {
			if t := *link; d.isLive(t) {
				link = &t.older
			} else if *link = t.older; !t.gone {
				delete(d.byID[shardOf(t.id)], t.id)
				d.changed[shardOf(t.id)] = true
			}
		}
		if head == nil {
			delete(d.byKey, key)
		} else if head != first {
			d.byKey[key] = head
		}
	}
	clear(d.deleted)
	d.untidy = false
}
