package routes

import (
	"cmp"
	"strings"
)

// formats checks decode and encode. A route that looks into payloads reads them as JSON unless it
// is told otherwise.
func (v validator) formats(key string, route *Route, usesValue bool) {
	matchesAll := false
	for i, decode := range route.Decode {
		at := key + ".decode"
		if v.written(itemKey(at, i)) {
			at = itemKey(at, i)
		}
		if matchesAll {
			v.addf(at, "is never reached: the entry before it matches every message")
		}
		matchesAll = len(decode.Topics)+len(decode.Subjects) == 0
		v.decode(at, route, decode)
	}
	if !matchesAll && (usesValue || route.Encode != nil) {
		route.Decode = append(route.Decode, &Decode{Schema: Schema{Format: JSON}})
	}
	if route.Encode != nil {
		v.encode(key+".encode", route, route.Encode)
	}
}

func (v validator) decode(key string, route *Route, decode *Decode) {
	v.schema(key, route, &decode.Schema)
	v.globs(key+".topics", decode.Topics)
	for i, subject := range decode.Subjects {
		if err := CheckFilter(subject); err != nil {
			v.addf(itemKey(key+".subjects", i), "%v", err)
		} else if route.From.Kafka != "" {
			v.addf(key+".subjects", "a Kafka record has no subject; use topics")
		}
	}
	if v.written(key+".version") && decode.Subject == "" {
		v.addf(key+".version", "goes with subject")
	}
}

func (v validator) encode(key string, route *Route, encode *Encode) {
	v.schema(key, route, &encode.Schema)
	framed := encode.Subject != "" || encode.Format != JSON && !encode.IsLocal()
	for _, name := range []string{"version", "framing"} {
		if !framed && v.written(key+"."+name) {
			v.addf(key+"."+name, "applies only to a schema from the registry; name its subject")
		}
	}
	if framed {
		encode.Subject = cmp.Or(encode.Subject, "{topic}-value")
	}
	switch {
	case encode.Key != "" && route.To.Kafka == "":
		v.addf(key+".key", "applies to routes toward Kafka")
	case encode.Key == "" && encode.KeySubject != "":
		v.addf(key+".key_subject", "goes with key")
	case encode.Key != "":
		encode.KeySubject = cmp.Or(encode.KeySubject, "{topic}-key")
	}
	for name, subject := range map[string]string{"subject": encode.Subject, "key_subject": encode.KeySubject} {
		if strings.ContainsAny(strings.ReplaceAll(subject, "{topic}", ""), "{}") {
			v.addf(key+"."+name, "takes {topic} and plain text, such as {topic}-plant.Event")
		}
	}
}

func (v validator) schema(key string, route *Route, schema *Schema) {
	v.paths(&schema.ProtoFile, &schema.DescriptorSet)
	for i := range schema.ImportPaths {
		v.paths(&schema.ImportPaths[i])
	}
	switch local := schema.IsLocal(); {
	case schema.Format == "":
		v.addf(key+".format", "is required: json, avro or protobuf")
	case schema.Format != Protobuf && (local || schema.Message != ""):
		v.addf(key, "proto_file, descriptor_set and message go with format: protobuf")
	case schema.ProtoFile != "" && schema.DescriptorSet != "":
		v.addf(key+".descriptor_set", "and proto_file are both set; remove one of the two")
	case schema.ProtoFile == "" && len(schema.ImportPaths) > 0:
		v.addf(key+".import_paths", "goes with proto_file")
	case local && schema.Subject != "":
		v.addf(key+".subject", "names a schema in the registry, and a file is named too; remove one of the two")
	case local && schema.Message == "":
		v.addf(key+".message", "is required: the message's full name, such as plant.Event")
	case strings.ContainsAny(strings.NewReplacer("{topic}", "", "{record}", "").Replace(schema.Subject), "{}"):
		v.addf(key+".subject", "takes {topic}, {record} and plain text, such as {topic}-value")
	}
	if schema.Registry != "" {
		v.clusterName(key+".registry", schema.Registry)
	}
	name := cmp.Or(schema.Registry, route.Cluster())
	needed := schema.Registry != "" || schema.Key != "" || schema.Subject != "" || schema.Format != JSON && !schema.IsLocal()
	if cluster := v.config.Kafka[name]; needed && schema.Format != "" && cluster != nil && cluster.Registry == nil {
		v.addf(key, "needs a Schema Registry; set kafka.%s.registry.url%s", name,
			map[bool]string{true: ", or name a proto_file and message"}[schema.Format == Protobuf && !schema.IsLocal()])
	}
}
