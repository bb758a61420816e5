package routes

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Duration is a positive length of time, written with its unit.
type Duration struct{ time.Duration }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	written := strings.ReplaceAll(string(text), " ", "")
	if _, err := strconv.ParseFloat(written, 64); err == nil {
		return fmt.Errorf("%s has no unit; write %[1]ss, %[1]sm or %[1]sh", written)
	}
	if days, err := strconv.ParseFloat(strings.TrimSuffix(written, "d"), 64); err == nil {
		written = strconv.FormatFloat(days*24, 'f', -1, 64) + "h"
	}
	parsed, err := time.ParseDuration(written)
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a positive duration such as 500ms, 30s, 5m, 72h or 7d", text)
	}
	d.Duration = parsed
	return nil
}

// ParseMoment reads a time, or a length of time before now.
func ParseMoment(text string) (time.Time, error) {
	var ago Duration
	if ago.UnmarshalText([]byte(text)) == nil {
		return time.Now().Add(-ago.Duration), nil
	}
	at, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err != nil {
		return at, errors.New("write a length of time such as 2h or 7d, or a time with its zone such as 2026-12-31T08:00:00Z")
	}
	return at, nil
}

// Size is a positive number of bytes.
type Size struct{ Bytes int64 }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	parsed, err := humanize.ParseBytes(string(text))
	// The parser drops commas, which would read 1,5GiB as 15GiB.
	if err != nil || parsed == 0 || parsed > math.MaxInt64 || slices.Contains(text, ',') {
		return fmt.Errorf("%q is not a size such as 512MiB or 1.5GiB", text)
	}
	s.Bytes = int64(parsed)
	return nil
}

// Digest is a SHA-256 hash, written in hexadecimal.
type Digest struct{ Sum [sha256.Size]byte }

// UnmarshalText implements [encoding.TextUnmarshaler]. It never quotes the text, which may be the token itself.
func (d *Digest) UnmarshalText(text []byte) error {
	sum, err := hex.DecodeString(strings.TrimRight(strings.TrimPrefix(string(text), "sha256:"), " -"))
	if err != nil || len(sum) != sha256.Size {
		return errors.New(`takes the token's SHA-256 hash, as printf %s "$TOKEN" | sha256sum prints it`)
	}
	if d.Sum = [sha256.Size]byte(sum); d.Sum == sha256.Sum256(nil) {
		return errors.New("is the hash of an empty token")
	}
	return nil
}

// Regexp is a regular expression that must match a whole name.
type Regexp struct {
	Text     string
	anchored *regexp.Regexp
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Regexp) UnmarshalText(text []byte) (err error) {
	// Compiled bare first, so that an unbalanced "a)|(b" cannot slip out of the anchors.
	if _, err = regexp.Compile(string(text)); err != nil {
		return err
	}
	r.Text = string(text)
	r.anchored, err = regexp.Compile("^(?:" + r.Text + ")$")
	return err
}

// Prefix returns the text that every match starts with, and whether that is the only match.
func (r *Regexp) Prefix() (prefix string, whole bool) {
	return regexp.MustCompile(r.Text).LiteralPrefix()
}

// LogLevel is the least severe level that is logged.
type LogLevel struct{ slog.Level }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (l *LogLevel) UnmarshalText(text []byte) error {
	var name string
	if err := choose(&name, text, "debug", "info", "warn", "error"); err != nil {
		return err
	}
	return l.Level.UnmarshalText(text)
}

// Start is where a route begins on first use. Without Latest or a Time, that is the earliest message.
type Start struct {
	Written bool
	Latest  bool
	Time    time.Time
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Start) UnmarshalText(text []byte) (err error) {
	*s = Start{Written: true, Latest: strings.EqualFold(string(text), "latest")}
	if s.Latest || strings.EqualFold(string(text), "earliest") {
		return nil
	}
	if s.Time, err = time.Parse(time.RFC3339, strings.Replace(string(text), " ", "T", 1)); err != nil {
		return fmt.Errorf("%q is not valid; write earliest or latest, or a time with its zone, such as 2026-12-31T08:00:00+03:00", text)
	}
	if s.Time.After(time.Now()) {
		return fmt.Errorf("%s is in the future", text)
	}
	return nil
}

// Mechanism is a SASL mechanism.
type Mechanism string

// The mechanisms.
const (
	Plain       Mechanism = "plain"
	ScramSHA256 Mechanism = "scram-sha-256"
	ScramSHA512 Mechanism = "scram-sha-512"
	OAuthBearer Mechanism = "oauthbearer"
	AWSMSKIAM   Mechanism = "aws-msk-iam"
	Kerberos    Mechanism = "gssapi"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *Mechanism) UnmarshalText(text []byte) error {
	// Kafka's own name for AWS's mechanism has underscores.
	name := strings.NewReplacer("_", "-", "kerberos", string(Kerberos)).Replace(strings.ToLower(string(text)))
	return choose(m, []byte(name), Plain, ScramSHA256, ScramSHA512, OAuthBearer, AWSMSKIAM, Kerberos)
}

// Delivery is the guarantee of a route toward Kafka.
type Delivery string

// The guarantees.
const (
	ExactlyOnce Delivery = "exactly_once"
	AtLeastOnce Delivery = "at_least_once"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Delivery) UnmarshalText(text []byte) error { return choose(d, text, ExactlyOnce, AtLeastOnce) }

// Partitioner is the hash that takes a key to its partition.
type Partitioner string

// The hashes of Kafka's Java client and of librdkafka.
const (
	Murmur2 Partitioner = "murmur2"
	CRC32   Partitioner = "crc32"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Partitioner) UnmarshalText(text []byte) error { return choose(p, text, Murmur2, CRC32) }

// Compression is the codec of the record batches that a route writes, by Kafka's name for it.
type Compression string

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Compression) UnmarshalText(text []byte) error {
	return choose(c, text, "none", "gzip", "snappy", "lz4", "zstd")
}

// Format is the format of a payload.
type Format string

// The formats.
const (
	JSON     Format = "json"
	Avro     Format = "avro"
	Protobuf Format = "protobuf"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (f *Format) UnmarshalText(text []byte) error { return choose(f, text, JSON, Avro, Protobuf) }

// Framing is where a record names its schema.
type Framing string

// The registry's two forms.
const (
	PrefixFraming Framing = "prefix"
	HeaderFraming Framing = "header"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (f *Framing) UnmarshalText(text []byte) error {
	return choose(f, text, PrefixFraming, HeaderFraming)
}

// Version is a subject's version. The zero value is the latest.
type Version struct{ Number int }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (v *Version) UnmarshalText(text []byte) error {
	if v.Number, _ = strconv.Atoi(string(text)); v.Number < 1 && !strings.EqualFold(string(text), "latest") {
		return fmt.Errorf("%q is not valid; write latest or a number from 1", text)
	}
	return nil
}

// OnInvalid is what a route does with a bad message.
type OnInvalid string

// The ways to treat a bad message.
const (
	DeadLetter OnInvalid = "dead_letter"
	Stop       OnInvalid = "stop"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (o *OnInvalid) UnmarshalText(text []byte) error { return choose(o, text, DeadLetter, Stop) }

// OnLoss is what a route does when its stream no longer has what it once confirmed.
type OnLoss string

// The ways to treat a stream's loss.
const (
	Hold     OnLoss = "hold"
	Refill   OnLoss = "refill"
	Continue OnLoss = "continue"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (o *OnLoss) UnmarshalText(text []byte) error { return choose(o, text, Hold, Refill, Continue) }

func choose[T ~string](target *T, text []byte, choices ...T) error {
	names := make([]string, len(choices))
	for i, choice := range choices {
		if strings.EqualFold(string(choice), string(text)) {
			*target = choice
			return nil
		}
		names[i] = string(choice)
	}
	return fmt.Errorf("%q is not valid; write %s", text, strings.Join(names, " or "))
}
