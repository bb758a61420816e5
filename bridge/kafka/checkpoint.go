package kafka

import (
	"encoding/json"
	"fmt"

	"kanat/bridge"
)

const checkpointVersion = 1

// checkpoint is the metadata of a committed offset. Its JSON names are a released format.
type checkpoint struct {
	Version int          `json:"kanat"`
	TopicID string       `json:"topic_id"`
	Target  bridge.Floor `json:"target"`
	Dead    bridge.Floor `json:"dead"`
	Seek    int64        `json:"seek,omitempty"`
}

func (c checkpoint) String() string {
	c.Version = checkpointVersion
	text, _ := json.Marshal(c) // strings and numbers always encode
	return string(text)
}

// parseCheckpoint returns the zero checkpoint for an offset that another program committed, such as
// a reset by Kafka's tools or the consumer that Kanat replaces.
func parseCheckpoint(metadata string) (checkpoint, error) {
	var header struct {
		Version int `json:"kanat"`
	}
	var parsed checkpoint
	if ours := json.Unmarshal([]byte(metadata), &header) == nil && header.Version != 0; !ours {
		return parsed, nil
	}
	if header.Version != checkpointVersion {
		return parsed, fmt.Errorf("it was saved in format %d by a newer Kanat; upgrade this instance", header.Version)
	}
	err := json.Unmarshal([]byte(metadata), &parsed)
	return parsed, err
}
