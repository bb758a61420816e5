package codec

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"kanat/routes"
)

const maxReferences = 500

// Type is one compiled kind of payload. Any goroutine may use it.
type Type interface {
	// Name is the record's or message's full name, if it has one.
	Name() string
	// AppendJSON validates a payload, and appends it as plain JSON.
	AppendJSON(json, payload []byte) ([]byte, error)
	// AppendEncoded undoes AppendJSON. The JSON must be well-formed.
	AppendEncoded(payload, json []byte) ([]byte, error)
}

// schema is a registry's schema, compiled.
type schema struct {
	label  string
	id     int
	guid   string
	format routes.Format
	// A schema has one type, or a file of messages, or the reason that it is of no use.
	only     Type
	messages *protoFiles
	unusable error
}

type namedText struct{ name, text string }

// compile fails only if the registry does. A schema that makes no sense comes back unusable.
func (r *Registry) compile(ctx context.Context, label string, fetched sr.SubjectSchema) (*schema, error) {
	if fetched.Schema.Schema == "" {
		return nil, r.outage(label, errors.New("the reply holds no schema"))
	}
	s := &schema{label: label, id: fetched.ID, guid: fetched.GUID}
	var texts []namedText
	err := r.gather(ctx, "kanat-root.proto", fetched.Schema, &texts, map[sr.SchemaReference]bool{})
	if _, down := errors.AsType[*OutageError](err); down {
		return nil, err
	}
	s.format = map[sr.SchemaType]routes.Format{sr.TypeAvro: routes.Avro, sr.TypeJSON: routes.JSON, sr.TypeProtobuf: routes.Protobuf}[fetched.Type]
	switch {
	case err != nil:
	case s.format == routes.JSON:
		s.only, err = parseJSONSchema(texts)
	case s.format == routes.Protobuf:
		s.messages, err = compileProto(texts[len(texts)-1].name, protoReferences(texts))
	default:
		var avro []string
		for _, each := range texts {
			avro = append(avro, each.text)
		}
		s.only, err = ParseAvro(avro...)
	}
	if err != nil {
		s.unusable = fmt.Errorf("%s cannot be used: %w", label, err)
	}
	return s, nil
}

// gather lists a schema after all that it refers to.
func (r *Registry) gather(ctx context.Context, name string, schema sr.Schema, texts *[]namedText, seen map[sr.SchemaReference]bool) error {
	for _, reference := range schema.References {
		if seen[reference] {
			continue
		}
		if seen[reference] = true; len(seen) > maxReferences {
			return fmt.Errorf("it has over %d references", maxReferences)
		}
		referred, err := r.client.SchemaByVersion(withDeleted(ctx), reference.Subject, reference.Version)
		if err != nil {
			return r.outage(fmt.Sprintf("version %d of subject %s", reference.Version, reference.Subject), err)
		}
		if err := r.gather(ctx, reference.Name, referred.Schema, texts, seen); err != nil {
			return err
		}
	}
	*texts = append(*texts, namedText{name, schema.Schema})
	return nil
}

type protoReferences []namedText

// FindFileByPath implements [protocompile.Resolver]. Confluent's Python and .NET clients register a
// file as its descriptor in base64, and some registries hand it back that way.
func (r protoReferences) FindFileByPath(path string) (protocompile.SearchResult, error) {
	i := slices.IndexFunc(r, func(each namedText) bool { return each.name == path })
	if i < 0 {
		return protocompile.SearchResult{}, os.ErrNotExist
	}
	serialized, err := base64.StdEncoding.DecodeString(r[i].text)
	if err != nil {
		return protocompile.SearchResult{Source: strings.NewReader(r[i].text)}, nil //nolint:nilerr // then it is source text
	}
	file := &descriptorpb.FileDescriptorProto{}
	err = proto.Unmarshal(serialized, file)
	file.Name = &path
	nameForJSON(file.MessageType)
	return protocompile.SearchResult{Proto: file}, err
}

var underscored = regexp.MustCompile(`_+[a-z]?`)

// nameForJSON fills in the names that generated code leaves out of its descriptors, and that the
// compiler would take for empty ones.
func nameForJSON(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		for _, field := range message.Field {
			if field.GetJsonName() == "" {
				field.JsonName = new(underscored.ReplaceAllStringFunc(field.GetName(), func(s string) string { return strings.ToUpper(strings.Trim(s, "_")) }))
			}
		}
		nameForJSON(message.NestedType)
	}
}

// expect returns why the schema cannot serve for a format.
func (s *schema) expect(format routes.Format) error {
	if s.format != format {
		return fmt.Errorf("%s is %s, not %s", s.label, s.format, format)
	}
	return s.unusable
}

// choose returns the schema's type: for Protobuf, the named message or else the first.
func (s *schema) choose(format routes.Format, message string) (Type, error) {
	switch err := s.expect(format); {
	case err != nil || s.only != nil:
		return s.only, err
	case message != "":
		return s.messages.named(message)
	}
	return s.messages.indexed([]int{0})
}

// blame names the schema in what is wrong with a payload.
func blame(label string, t Type, err error) error {
	if err == nil {
		return nil
	}
	if t.Name() != "" {
		label = t.Name() + " (" + label + ")"
	}
	return fmt.Errorf("not a valid %s: %w", label, err)
}
