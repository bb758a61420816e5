package codec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile"
	_ "google.golang.org/genproto/googleapis/type/calendarperiod" // the registry has these built in, so no schema refers to them
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"kanat/routes"
)

// The registry has these two built in as well.
const (
	confluentDecimal = `syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`
	confluentMeta    = `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
		extend google.protobuf.FileOptions { Meta file_meta = 1088; }
		extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
		extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
		extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
		extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`
)

// protoFiles is a compiled file with all that it imports.
type protoFiles struct {
	root  protoreflect.FileDescriptor
	files *protoregistry.Files

	mu       sync.Mutex
	types    *dynamicpb.Types
	compiled map[protoreflect.FullName]*protoType
}

func compileProto(name string, sources protocompile.Resolver) (*protoFiles, error) {
	builtIn := protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		if text, found := map[string]string{"confluent/meta.proto": confluentMeta, "confluent/type/decimal.proto": confluentDecimal}[path]; found {
			return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
		}
		if !strings.HasPrefix(path, "google/type/") {
			return protocompile.SearchResult{}, os.ErrNotExist
		}
		file, err := protoregistry.GlobalFiles.FindFileByPath(path)
		return protocompile.SearchResult{Desc: file}, err
	})
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.CompositeResolver{sources, builtIn})}
	compiled, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, err
	}
	set := &descriptorpb.FileDescriptorSet{}
	gather(compiled[0], set, map[string]bool{})
	// The runtime's own descriptors are much faster to use than the compiler's.
	files, err := protodesc.NewFiles(set)
	if err != nil {
		return nil, err
	}
	root, err := files.FindFileByPath(name)
	return &protoFiles{root: root, files: files}, err
}

func gather(file protoreflect.FileDescriptor, set *descriptorpb.FileDescriptorSet, seen map[string]bool) {
	if seen[file.Path()] {
		return
	}
	seen[file.Path()], set.File = true, append(set.File, protodesc.ToFileDescriptorProto(file))
	for i := range file.Imports().Len() {
		gather(file.Imports().Get(i).FileDescriptor, set, seen)
	}
}

// LoadProtobuf returns the message that a config names in a .proto file or a descriptor set.
func LoadProtobuf(schema *routes.Schema) (Type, error) {
	path, load := schema.ProtoFile, loadProtoFile
	if path == "" {
		path, load = schema.DescriptorSet, loadDescriptorSet
	}
	files, err := load(path, schema.ImportPaths)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	message, err := files.named(schema.Message)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return message, nil
}

// loadProtoFile looks for imports in the file's own folder, after the folders that are named.
func loadProtoFile(path string, importPaths []string) (*protoFiles, error) {
	return compileProto(filepath.Base(path), protocompile.ResolverFunc(func(name string) (_ protocompile.SearchResult, err error) {
		folders := append(slices.Clone(importPaths), filepath.Dir(path))
		if name == filepath.Base(path) {
			folders = folders[len(importPaths):]
		}
		for _, folder := range folders {
			var text []byte
			if text, err = routes.ReadText(filepath.Join(folder, name)); err == nil {
				return protocompile.SearchResult{Source: bytes.NewReader(text)}, nil
			}
		}
		return protocompile.SearchResult{}, err
	}))
}

func loadDescriptorSet(path string, _ []string) (*protoFiles, error) {
	stored, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	set := &descriptorpb.FileDescriptorSet{}
	files := &protoregistry.Files{}
	if err = proto.Unmarshal(stored, set); err == nil {
		files, err = protodesc.NewFiles(set)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; write it with protoc --include_imports --descriptor_set_out", err)
	}
	return &protoFiles{files: files}, nil
}

func (p *protoFiles) named(name string) (*protoType, error) {
	found, _ := p.files.FindDescriptorByName(protoreflect.FullName(strings.TrimPrefix(name, ".")))
	if message, ok := found.(protoreflect.MessageDescriptor); ok {
		return p.typeOf(message), nil
	}
	var names []string
	for file := range p.files.RangeFiles {
		for i := 0; i < file.Messages().Len() && !strings.HasPrefix(file.Path(), "google/"); i++ {
			names = append(names, string(file.Messages().Get(i).FullName()))
		}
	}
	slices.Sort(names)
	return nil, fmt.Errorf("there is no message %s; choose from %s", name, strings.Join(names[:min(len(names), 20)], ", "))
}

// indexed follows a frame's path of message indexes.
func (p *protoFiles) indexed(indexes []int) (*protoType, error) {
	var message protoreflect.MessageDescriptor
	for level, messages := 0, p.root.Messages(); level < len(indexes); level, messages = level+1, message.Messages() {
		if indexes[level] < 0 || indexes[level] >= messages.Len() {
			return nil, fmt.Errorf("it has no message at the indexes %v", indexes)
		}
		message = messages.Get(indexes[level])
	}
	if message == nil {
		return nil, errors.New("the frame names no message")
	}
	return p.typeOf(message), nil
}
