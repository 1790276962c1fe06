package schema

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A Protobuf record names its message before the message's bytes: a count, and
// then an index for each level of nesting, all as zigzag varints. A count of
// zero stands for the file's first message.

var errNoSuchMessage = errors.New("its message indexes name no message of the schema")

func (s *protobufSchema) decode(data []byte) ([]byte, error) {
	descriptor, data, err := s.messageAt(data)
	if err != nil {
		return nil, err
	}
	message, types := dynamicpb.NewMessage(descriptor), dynamicpb.NewTypes(s.files)
	if err := (proto.UnmarshalOptions{Resolver: types, RecursionLimit: MaxDepth}).Unmarshal(data, message); err != nil {
		return nil, err
	}
	if err := checkExpansion(message, types, maxNamesIn(data)); err != nil {
		return nil, err
	}
	text, err := protojson.MarshalOptions{Resolver: types, UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	var line bytes.Buffer // protojson adds spaces at random
	err = json.Compact(&line, text)
	return line.Bytes(), err
}

// checkExpansion counts the names of unset fields too, since they are printed.
func checkExpansion(root protoreflect.Message, types *dynamicpb.Types, budget int) error {
	return protorange.Options{Resolver: types}.Range(root, func(at protopath.Values) error {
		if m, ok := at.Index(-1).Value.Interface().(protoreflect.Message); ok {
			fields := m.Descriptor().Fields()
			for i := range fields.Len() {
				if f := fields.Get(i); f.HasPresence() {
					budget--
				} else {
					budget -= len(f.Name()) + len(`"":0,`)
				}
			}
		}
		if budget < 0 {
			return errExpands
		}
		return nil
	}, nil)
}

func (s *protobufSchema) messageAt(data []byte) (message protoreflect.MessageDescriptor, rest []byte, err error) {
	in := bytes.NewReader(data)
	count, err := binary.ReadVarint(in)
	if err != nil || count < 0 {
		return nil, nil, errNoSuchMessage
	}
	declared := s.file.Messages()
	for range max(count, 1) {
		var index int64
		if count > 0 {
			index, err = binary.ReadVarint(in)
		}
		if err != nil || index < 0 || index >= int64(declared.Len()) {
			return nil, nil, errNoSuchMessage
		}
		message = declared.Get(int(index))
		declared = message.Messages()
	}
	return message, data[len(data)-in.Len():], nil
}

func (s *protobufSchema) encode(dst, value []byte, name string) ([]byte, error) {
	descriptor, err := s.messageNamed(name)
	if err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(descriptor)
	if err := (protojson.UnmarshalOptions{Resolver: dynamicpb.NewTypes(s.files), RecursionLimit: MaxDepth}).Unmarshal(value, message); err != nil {
		return nil, err
	}
	var indexes []int
	for d := protoreflect.Descriptor(descriptor); d.Parent() != nil; d = d.Parent() {
		indexes = append(indexes, d.Index())
	}
	if slices.Equal(indexes, []int{0}) {
		indexes = nil
	}
	dst = binary.AppendVarint(dst, int64(len(indexes)))
	for _, index := range slices.Backward(indexes) {
		dst = binary.AppendVarint(dst, int64(index))
	}
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, message)
}

// messageNamed takes a name with or without the package.
func (s *protobufSchema) messageNamed(name string) (protoreflect.MessageDescriptor, error) {
	if name == "" {
		message, _, err := s.messageAt([]byte{0})
		if err != nil {
			return nil, errors.New("the schema has no message")
		}
		return message, nil
	}
	for _, full := range []string{name, join(string(s.file.Package()), name)} {
		d, _ := s.files.FindDescriptorByName(protoreflect.FullName(full))
		if message, ok := d.(protoreflect.MessageDescriptor); ok && d.ParentFile().Path() == rootFile {
			return message, nil
		}
	}
	return nil, fmt.Errorf("the schema has no message %q", name)
}
