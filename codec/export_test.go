package codec

import "google.golang.org/protobuf/reflect/protoreflect"

// Descriptor lets a test read a Protobuf type with the library too.
func Descriptor(t Type) protoreflect.MessageDescriptor { return t.(*protoType).message }
