package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"kanat/bridge"
)

func writeJSON[T any](out io.Writer, value T) error {
	encoder := jsonLines(out)
	encoder.SetIndent("", "  ")
	return failed(encoder.Encode(value))
}

func jsonLines(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// printable quotes text that could move a terminal's cursor or pass for another line.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

// sheet is a title with labelled lines under it, and as many more as are added.
type sheet struct{ strings.Builder }

func (s *sheet) title(text string) { fmt.Fprintln(&s.Builder, printable(text)) }

func (s *sheet) lines(label string, values ...string) {
	for _, value := range values {
		fmt.Fprintf(&s.Builder, "  %-10s %s\n", label, printable(value))
	}
}

func (s *sheet) table(rows [][]string) {
	table := tabwriter.NewWriter(s, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = printable(row[i])
		}
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")) // a sheet takes all that it is given
	}
	_ = table.Flush()
}

func (s *sheet) print(out io.Writer) error {
	_, err := io.WriteString(out, s.String())
	return failed(err)
}

// octets are null, or a string if they are UTF-8, or else {"base64": "..."}.
type octets []byte

func (o octets) MarshalJSON() ([]byte, error) {
	switch {
	case o == nil:
		return []byte("null"), nil
	case utf8.Valid(o):
		return json.Marshal(string(o))
	}
	return json.Marshal(map[string]string{"base64": base64.StdEncoding.EncodeToString(o)})
}

func (o octets) String() string {
	switch {
	case o == nil:
		return "(null)"
	case len(o) == 0:
		return "(empty)"
	}
	return printable(string(o))
}

// content is what a message carries.
type content struct {
	Key     octets   `json:"key"`
	Headers []header `json:"headers"`
	Payload octets   `json:"payload"`
}

type header struct {
	Name  string `json:"name"`
	Value octets `json:"value"`
}

func newContent(key []byte, headers []bridge.Header, payload []byte) *content {
	c := &content{Key: key, Headers: []header{}, Payload: payload}
	for _, h := range headers {
		c.Headers = append(c.Headers, header{h.Name, h.Value})
	}
	return c
}

func (c *content) addTo(s *sheet) {
	s.lines("key", c.Key.String())
	for _, h := range c.Headers {
		s.lines("header", printable(h.Name)+": "+h.Value.String())
	}
	s.lines("payload", c.Payload.String())
}
