package schema

import (
	"cmp"
	"context"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// builtin declares the files that Confluent's serializers import without
// registering them. The compiler itself has google/protobuf/*.
//
//go:embed builtin
var builtin embed.FS

// rootFile is the path of the schema itself among its imports.
const rootFile = "default"

type protobufSchema struct {
	file protoreflect.FileDescriptor
	// files holds the file and all that it imports.
	files *protoregistry.Files
}

// parseProtobuf takes .proto text, or a FileDescriptorProto in base64.
func parseProtobuf(text string, imports []Import) (*protobufSchema, error) {
	sources := map[string]string{}
	for _, i := range imports {
		sources[i.Name] = i.Text
	}
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n") // Or a comment would hide the rest of the file.
	}
	sources[rootFile] = text
	if err := checkPublicImports(sources); err != nil {
		return nil, err
	}
	compiler := protocompile.Compiler{MaxParallelism: 1, Resolver: protocompile.WithStandardImports(
		protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) { return findProtobuf(path, sources) }),
	)}
	compiled, err := compiler.Compile(context.Background(), rootFile)
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), rootFile+":"))
	}
	s := &protobufSchema{file: compiled[0], files: new(protoregistry.Files)}
	if err := register(s.files, s.file); err != nil {
		return nil, err
	}
	if descriptorIn(text) == nil {
		return s, nil
	}
	// What is stored is text, and not every descriptor can be written as text.
	if text, err = s.text(false); err != nil {
		return nil, err
	}
	return parseProtobuf(text, imports)
}

func register(files *protoregistry.Files, file protoreflect.FileDescriptor) error {
	if _, err := files.FindFileByPath(file.Path()); err == nil {
		return nil
	}
	for i := range file.Imports().Len() {
		if err := register(files, file.Imports().Get(i).FileDescriptor); err != nil {
			return err
		}
	}
	return files.RegisterFile(file)
}

func findProtobuf(path string, sources map[string]string) (found protocompile.SearchResult, err error) {
	text, ok := sources[path]
	if !ok {
		data, err := builtin.ReadFile("builtin/" + path)
		if err != nil {
			return found, fmt.Errorf("the import %q is not among the references", path)
		}
		text = string(data)
	}
	if found.Proto = descriptorIn(text); found.Proto != nil {
		found.Proto.Name, found.Proto.SourceCodeInfo = &path, nil
		eachMessage(found.Proto.MessageType, nil, func(m *descriptorpb.DescriptorProto, _ []int32) { addJSONNames(m) })
		return found, checkDescriptor(found.Proto)
	}
	if err := checkLimits(text); err != nil {
		return found, err
	}
	if !strings.Contains(text, "map_entry") {
		found.Source = strings.NewReader(text)
		return found, nil
	}
	found.Proto, err = parseWithMapEntries(path, text)
	return found, err
}

// descriptorIn returns the descriptor that text holds in base64, or nil.
func descriptorIn(text string) *descriptorpb.FileDescriptorProto {
	var file descriptorpb.FileDescriptorProto
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil || (proto.UnmarshalOptions{RecursionLimit: MaxDepth}).Unmarshal(data, &file) != nil {
		return nil
	}
	return &file
}

// addJSONNames fills in what generated code leaves out, and the compiler expects.
func addJSONNames(m *descriptorpb.DescriptorProto) {
	for _, f := range m.Field {
		words := strings.Split(f.GetName(), "_")
		for i := 1; i < len(words); i++ {
			if words[i] != "" {
				words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
			}
		}
		f.JsonName = new(cmp.Or(f.GetJsonName(), strings.Join(words, "")))
	}
}

// parseWithMapEntries takes a map that is spelt as a repeated message with
// `option map_entry = true`. Protoc refuses that, but Java's serializer writes it.
func parseWithMapEntries(path, text string) (*descriptorpb.FileDescriptorProto, error) {
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(path, strings.NewReader(text), handler)
	if err != nil {
		return nil, err
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, err
	}
	file := result.FileDescriptorProto()
	eachMessage(file.MessageType, nil, func(m *descriptorpb.DescriptorProto, _ []int32) {
		if m.Options == nil {
			return
		}
		m.Options.UninterpretedOption = slices.DeleteFunc(m.Options.UninterpretedOption, func(o *descriptorpb.UninterpretedOption) bool {
			isEntry := len(o.Name) == 1 && o.Name[0].GetNamePart() == "map_entry" && o.GetIdentifierValue() == "true"
			if isEntry {
				m.Options.MapEntry = new(true)
			}
			return isEntry
		})
	})
	return file, nil
}

// Serialized returns a Protobuf schema as a FileDescriptorProto in base64, and
// any other schema's text.
func (s *Schema) Serialized() (string, error) {
	p, ok := s.format.(*protobufSchema)
	if !ok {
		return s.Text, nil
	}
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(p.file))
	return base64.StdEncoding.EncodeToString(data), err
}
