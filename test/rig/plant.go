package rig

import (
	"context"
	"encoding/binary"
	"errors"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// The schemas of a simulated plant. They are invented: no real ASUTP's are published.
const (
	metaSchema = `{"type":"record","name":"Tag","fields":[{"name":"TagId","type":"long"},{"name":"TagName","type":"string"},{"name":"DataKey","type":"string"}]}`
	dataSchema = `{"type":"record","name":"Sample","fields":[{"name":"Val","type":"long"},{"name":"Ts","type":"long"}]}`
)

// PlantFields is the part of a route that reads those schemas.
const PlantFields = `
    asutp:
      meta: {id: "{value.TagId}", tag: "{value.TagName}", key: "{value.DataKey}"}
      data: {key: "{key}", value: "{value.Val}", time: "{value.Ts}"}`

// Pair makes the Avro records of one ASUTP pair.
type Pair struct {
	Meta, Data     string
	metaID, dataID int
}

// CreatePair creates both topics, partitioned differently, and registers their schemas.
func (k *Kafka) CreatePair(ctx context.Context, registry *srfake.Registry, name string, partitions int) (*Pair, error) {
	p := &Pair{Meta: name + "_meta", Data: name + "_data"}
	var metaErr, dataErr error
	p.metaID, _, metaErr = registry.RegisterSchema(p.Meta+"-value", sr.Schema{Schema: metaSchema})
	p.dataID, _, dataErr = registry.RegisterSchema(p.Data+"-value", sr.Schema{Schema: dataSchema})
	return p, errors.Join(metaErr, dataErr, k.CreateTopic(ctx, p.Meta, 2), k.CreateTopic(ctx, p.Data, partitions))
}

// Tag returns the record that describes a tag.
func (p *Pair) Tag(id int, name, dataKey string) *kgo.Record {
	value := binary.AppendVarint(frame(p.metaID), int64(id))
	for _, text := range []string{name, dataKey} {
		value = append(binary.AppendVarint(value, int64(len(text))), text...)
	}
	return &kgo.Record{Topic: p.Meta, Partition: int32(id % 2), Key: strconv.AppendInt(nil, int64(id), 10), Value: value}
}

// Sample returns a record for the first partition of _data.
func (p *Pair) Sample(dataKey string, value int, at time.Time) *kgo.Record {
	return &kgo.Record{Topic: p.Data, Key: []byte(dataKey), Value: binary.AppendVarint(binary.AppendVarint(frame(p.dataID), int64(value)), at.UnixMilli())}
}

func frame(id int) []byte { return binary.BigEndian.AppendUint32([]byte{0}, uint32(id)) }
