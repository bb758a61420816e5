package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"github.com/tidwall/gjson"
)

// jsonType is JSON that must fit a JSON Schema.
type jsonType struct{ schema *jsonschema.Schema }

// parseJSONSchema compiles the last of the texts. The others are found by their names, and nothing
// else is ever fetched.
func parseJSONSchema(texts []namedText) (Type, error) {
	const root = "https://registry.invalid/schema.json"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7) // as the registry assumes
	references := jsonReferences(texts[:len(texts)-1])
	compiler.UseLoader(references)
	document, err := parseForSchema([]byte(texts[len(texts)-1].text))
	if err == nil {
		err = compiler.AddResource(root, document)
	}
	if err != nil {
		return nil, err
	}
	schema, err := compiler.Compile(root)
	if err != nil {
		return nil, errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	return jsonType{schema}, nil
}

type jsonReferences []namedText

// Load implements [jsonschema.URLLoader]. A relative name has by now been joined to the referrer's $id.
func (r jsonReferences) Load(address string) (any, error) {
	if plain, err := url.PathUnescape(address); err == nil {
		address = plain
	}
	var best namedText
	for _, reference := range r {
		name := strings.TrimLeft(reference.name, "./")
		if (address == name || strings.HasSuffix(address, "/"+name)) && len(reference.name) > len(best.name) {
			best = reference
		}
	}
	if best.name == "" {
		return nil, errors.New("it is not among the schema's references")
	}
	return parseForSchema([]byte(best.text))
}

func parseForSchema(text []byte) (any, error) {
	if err := CheckJSON(text); err != nil {
		return nil, err
	}
	return native(parseJSON(string(text)), 0, func(field gjson.Result) (any, error) {
		if len(field.Raw) > maxDigits || strings.ContainsAny(field.Raw, "eE") {
			if _, err := exactNumber(field.Raw); err != nil {
				return nil, err
			}
		}
		return json.Number(field.Raw), nil
	})
}

func (t jsonType) Name() string { return t.schema.Title }

// AppendJSON implements [Type].
func (t jsonType) AppendJSON(out, payload []byte) ([]byte, error) {
	document, err := parseForSchema(payload)
	if err != nil {
		return out, err
	}
	err = t.schema.Validate(document)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return out, describeInvalid(invalid)
	}
	return append(out, payload...), err
}

// AppendEncoded implements [Type].
func (t jsonType) AppendEncoded(out, json []byte) ([]byte, error) { return t.AppendJSON(out, json) }

// describeInvalid names the deepest fault. The library's own words would quote the value.
func describeInvalid(invalid *jsonschema.ValidationError) (err error) {
	for len(invalid.Causes) > 0 {
		invalid = slices.MaxFunc(invalid.Causes, func(a, b *jsonschema.ValidationError) int {
			return len(a.InstanceLocation) - len(b.InstanceLocation)
		})
	}
	switch fault := invalid.ErrorKind.(type) {
	case *kind.Required:
		err = inField(fault.Missing[0], errors.New("it is missing"))
	case *kind.AdditionalProperties:
		err = inField(slices.Min(fault.Properties), errors.New("the schema does not allow it"))
	case *kind.Type:
		err = fmt.Errorf("expected %s, not %s", strings.Join(fault.Want, " or "), fault.Got)
	default:
		err = fmt.Errorf("it breaks the rule %q", strings.Join(fault.KeywordPath(), " "))
	}
	for _, step := range slices.Backward(invalid.InstanceLocation) {
		err = inField(step, err)
	}
	return err
}
