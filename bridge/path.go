package bridge

import (
	"encoding/base64"
	"encoding/binary"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// PathHeader carries a message's [Path] in Kafka and in NATS.
const PathHeader = "Kanat-Path"

// Endpoint stands for a cluster and topic, or a stream and subject, by a short digest.
type Endpoint [8]byte

// NewEndpoint digests a name within a system. The system must be known by its identity, not by its
// name in a config, which two sites may share.
func NewEndpoint(system, name string) (endpoint Endpoint) {
	var sum [8]byte
	var digest xxhash.Digest
	digest.ResetWithSeed(xxhash.Sum64String(system))
	_, _ = digest.WriteString(name) // never fails
	binary.BigEndian.PutUint64(sum[:], digest.Sum64())
	base64.RawURLEncoding.Encode(endpoint[:], sum[:6])
	return endpoint
}

// Path lists the endpoints that a message has passed, oldest first, separated by dots.
type Path string

// Path returns the path of a message that starts at this endpoint.
func (e Endpoint) Path() Path { return Path(e[:]) }

// Resume returns the path of a message read from the one endpoint that p consists of. The path it
// carries counts only if it ends there; if not, some service copied the header into a new message.
func (p Path) Resume(carried string) Path {
	if strings.HasSuffix(carried, "."+string(p)) && strings.Trim(carried, pathAlphabet) == "" {
		return Path(carried)
	}
	return p
}

const pathAlphabet = ".-_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// Adopt returns a path that is known to be the message's own, wherever it ends.
func Adopt(carried string) Path {
	if strings.Trim(carried, pathAlphabet) != "" {
		return ""
	}
	return Path(carried)
}

// IsLong reports whether the message was anywhere before the endpoint that it was read from.
func (p Path) IsLong() bool { return len(p) > len(Endpoint{}) }

// Passed reports whether the message has been at the endpoint.
func (p Path) Passed(e Endpoint) bool { return strings.Contains(string(p), string(e[:])) }

// AppendNext appends the path as it is once the message is written to the next endpoint.
func (p Path) AppendNext(text []byte, next Endpoint) []byte {
	if p != "" {
		text = append(append(text, p...), '.')
	}
	return append(text, next[:]...)
}
