package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
)

// The headers that name a record's schemas, where a prefix does not.
const (
	ValueSchemaHeader = "__value_schema_id"
	KeySchemaHeader   = "__key_schema_id"
)

// The first byte of a frame. No JSON or bare Protobuf starts with either.
const (
	idMagic   = 0
	guidMagic = 1
)

// schemaID is a schema's number in a registry, or its GUID.
type schemaID struct {
	number uint32
	guid   [16]byte
	isGUID bool
}

func (id schemaID) String() string {
	if id.isGUID {
		return string(appendUUID(nil, id.guid[:])[1:37])
	}
	return strconv.FormatUint(uint64(id.number), 10)
}

// parseFrame reads a prefix or a header, up to any message indexes.
func parseFrame(frame []byte) (id schemaID, rest []byte, _ error) {
	switch {
	case len(frame) >= 5 && frame[0] == idMagic:
		return schemaID{number: binary.BigEndian.Uint32(frame[1:])}, frame[5:], nil
	case len(frame) >= 17 && frame[0] == guidMagic:
		return schemaID{guid: [16]byte(frame[1:]), isGUID: true}, frame[17:], nil
	}
	return id, nil, errors.New("it does not name its schema: it should start with a zero byte and a 4-byte id")
}

func (id schemaID) appendFrame(frame []byte) []byte {
	if id.isGUID {
		return append(append(frame, guidMagic), id.guid[:]...)
	}
	return binary.BigEndian.AppendUint32(append(frame, idMagic), id.number)
}

// parseIndexes reads which of a file's messages a Protobuf payload is. A count of 0 means the first.
func parseIndexes(frame []byte, indexes []int) (_ []int, rest []byte, _ error) {
	r := avroReader{rest: frame} // the same zigzag numbers
	count, err := r.long()
	if err != nil || count < 0 || count > maxDepth {
		return nil, nil, fmt.Errorf("its frame has no message indexes, or over %d", maxDepth)
	}
	for range count {
		index, err := r.long()
		if err != nil {
			return nil, nil, err
		}
		indexes = append(indexes, int(index))
	}
	if count == 0 {
		indexes = append(indexes, 0)
	}
	return indexes, r.rest, nil
}

func appendIndexes(frame []byte, indexes []int) []byte {
	if len(indexes) == 1 && indexes[0] == 0 {
		return append(frame, 0)
	}
	frame = binary.AppendVarint(frame, int64(len(indexes)))
	for _, index := range indexes {
		frame = binary.AppendVarint(frame, int64(index))
	}
	return frame
}
