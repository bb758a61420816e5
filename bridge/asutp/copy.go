package asutp

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// A part of a dictionary's copy is a released format: this version as a byte, then for each tag its
// id, name, key and record, each after its length, and its log, offset and time. Numbers are varints.
const copyVersion = 1

func (d *dictionary) appendShard(stored []byte, shard int) []byte {
	stored = append(stored, copyVersion)
	for _, t := range d.byID[shard] {
		for _, text := range [...]string{t.id, t.name, t.key, t.record} {
			stored = protowire.AppendString(stored, text)
		}
		for _, number := range [...]uint64{t.log, uint64(t.offset), uint64(t.time)} {
			stored = protowire.AppendVarint(stored, number)
		}
	}
	return stored
}

func (d *dictionary) restoreShard(stored []byte) error {
	if len(stored) == 0 || stored[0] != copyVersion {
		return fmt.Errorf("it is in format %d, which this Kanat does not know; upgrade this instance", stored[:min(len(stored), 1)])
	}
	for stored = stored[1:]; len(stored) > 0; {
		var texts [4]string
		var numbers [3]uint64
		for i := range len(texts) + len(numbers) {
			var size int
			if i < len(texts) {
				texts[i], size = protowire.ConsumeString(stored)
			} else {
				numbers[i-len(texts)], size = protowire.ConsumeVarint(stored)
			}
			if size < 0 {
				return errors.New("it is cut short")
			}
			stored = stored[size:]
		}
		d.put(&tag{id: texts[0], name: texts[1], key: texts[2], record: texts[3], stamp: stamp{numbers[0], int64(numbers[1]), int64(numbers[2])}})
	}
	return nil
}
