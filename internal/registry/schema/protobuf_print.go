package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/jhump/protoreflect/v2/protoprint"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// The numbers of fields in descriptor.proto, of which source paths are made.
const (
	fileMessages    = 4
	messageFields   = 2
	messageMessages = 3
)

// text prints the descriptor, so that a schema has one text whether it came as
// source or serialized. Messages keep their order: records name theirs by index.
func (s *protobufSchema) text(normalize bool) (text string, err error) {
	defer func() {
		// The printer trusts its descriptor, which here may be a client's.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it cannot be written as a .proto file: %v", cause)
		}
	}()
	file := protodesc.ToFileDescriptorProto(s.file)
	if normalize && len(file.PublicDependency)+len(file.WeakDependency) == 0 {
		slices.Sort(file.Dependency)
	}
	file.SourceCodeInfo = new(descriptorpb.SourceCodeInfo)
	eachMessage(file.MessageType, []int32{fileMessages}, func(m *descriptorpb.DescriptorProto, path []int32) {
		if normalize {
			sortFields(m)
		}
		keepNestedOrder(m, path, file.SourceCodeInfo)
	})
	linked, err := protodesc.NewFile(file, importsOnly{s.files})
	if err != nil {
		return "", err
	}
	return (&protoprint.Printer{Compact: true, ForceFullyQualifiedNames: normalize}).PrintProtoToString(linked)
}

// importsOnly hides the schema's own declarations, so that it can be linked again.
type importsOnly struct{ *protoregistry.Files }

func (r importsOnly) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	d, err := r.Files.FindDescriptorByName(name)
	if err == nil && d.ParentFile().Path() == rootFile {
		return nil, protoregistry.NotFound
	}
	return d, err
}

func eachMessage(messages []*descriptorpb.DescriptorProto, path []int32, visit func(*descriptorpb.DescriptorProto, []int32)) {
	for i, m := range messages {
		own := append(slices.Clip(path), int32(i))
		visit(m, own)
		eachMessage(m.NestedType, append(slices.Clip(own), messageMessages), visit)
	}
}

// sortFields sorts by number, but keeps the fields of a oneof together.
func sortFields(m *descriptorpb.DescriptorProto) {
	lowest := map[int32]int32{} // by oneof
	for _, f := range m.Field {
		if f.OneofIndex != nil {
			lowest[*f.OneofIndex] = min(cmp.Or(lowest[*f.OneofIndex], f.GetNumber()), f.GetNumber())
		}
	}
	place := func(f *descriptorpb.FieldDescriptorProto) int32 {
		if f.OneofIndex != nil {
			return lowest[*f.OneofIndex]
		}
		return f.GetNumber()
	}
	slices.SortFunc(m.Field, func(a, b *descriptorpb.FieldDescriptorProto) int {
		return cmp.Or(cmp.Compare(place(a), place(b)), cmp.Compare(a.GetNumber(), b.GetNumber()))
	})
}

// keepNestedOrder gives fields and nested messages the lines to be printed on. A
// map or group declares a nested message where its field stands, so printing all
// fields first would change the indexes of the other nested messages.
func keepNestedOrder(m *descriptorpb.DescriptorProto, path []int32, info *descriptorpb.SourceCodeInfo) {
	if len(m.NestedType) == 0 {
		return
	}
	place := func(kind int32, index int) {
		info.Location = append(info.Location, &descriptorpb.SourceCodeInfo_Location{
			Path: append(slices.Clip(path), kind, int32(index)), Span: []int32{int32(len(info.Location) + 1), 0, 1},
		})
	}
	implied := map[protoreflect.Name]bool{}
	for _, nested := range m.NestedType {
		implied[protoreflect.Name(nested.GetName())] = nested.GetOptions().GetMapEntry()
	}
	typeOf := func(f *descriptorpb.FieldDescriptorProto) protoreflect.Name {
		return protoreflect.FullName(f.GetTypeName()).Name()
	}
	for _, f := range m.Field {
		if f.GetType() == descriptorpb.FieldDescriptorProto_TYPE_GROUP {
			implied[typeOf(f)] = true
		}
	}
	next := 0
	for i, f := range m.Field {
		if implied[typeOf(f)] {
			for ; next < len(m.NestedType) && !implied[protoreflect.Name(m.NestedType[next].GetName())]; next++ {
				place(messageMessages, next)
			}
			next++
		}
		place(messageFields, i)
	}
}
