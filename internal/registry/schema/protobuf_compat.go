package schema

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// protobufComparison matches messages by name, and their fields by number.
type protobufComparison struct {
	compared map[protoreflect.FullName]bool
	// pending holds pairs of reader and writer. A chain of imports can be too long to recurse along.
	pending  [][2]protoreflect.MessageDescriptor
	problems []Problem
}

func (s *protobufSchema) reads(writer format, _ bool) []Problem {
	w := writer.(*protobufSchema).file
	if s.file.Package() != w.Package() {
		return []Problem{{Rule: fmt.Sprintf("the package may not change (the reader has %q, the writer %q)", s.file.Package(), w.Package())}}
	}
	c := protobufComparison{compared: map[protoreflect.FullName]bool{}}
	c.declarations(s.files.FindDescriptorByName, w.Messages())
	for i := 0; i < len(c.pending); i++ {
		c.message(c.pending[i][0], c.pending[i][1])
	}
	return c.problems
}

func (c *protobufComparison) refuse(at protoreflect.Descriptor, rule string, args ...any) {
	if len(c.problems) < maxProblems {
		c.problems = append(c.problems, Problem{string(at.FullName()), fmt.Sprintf(rule, args...)})
	}
}

// declarations finds each of the writer's messages in the reader, which may have
// moved it to an import.
func (c *protobufComparison) declarations(find func(protoreflect.FullName) (protoreflect.Descriptor, error), written protoreflect.MessageDescriptors) {
	for i := range written.Len() {
		w := written.Get(i)
		if w.IsMapEntry() {
			continue
		}
		found, _ := find(w.FullName())
		if r, ok := found.(protoreflect.MessageDescriptor); ok {
			c.compareLater(r, w)
			c.declarations(find, w.Messages())
		} else {
			c.refuse(w, "the reader lacks this message; a message may not be removed")
		}
	}
}

func (c *protobufComparison) compareLater(r, w protoreflect.MessageDescriptor) {
	if !c.compared[w.FullName()] {
		c.compared[w.FullName()] = true
		c.pending = append(c.pending, [2]protoreflect.MessageDescriptor{r, w})
	}
}

func (c *protobufComparison) message(r, w protoreflect.MessageDescriptor) {
	read, written := fieldsByNumber(r), fieldsByNumber(w)
	keptOneofs := map[protoreflect.OneofDescriptor]bool{}
	for number, wf := range written {
		if read[number] != nil && oneofOf(wf) != nil {
			keptOneofs[oneofOf(wf)] = true
		}
	}
	for i := range w.Fields().Len() {
		wf := w.Fields().Get(i)
		switch rf := read[wf.Number()]; {
		case rf != nil:
			c.field(rf, wf)
		case wf.Cardinality() == protoreflect.Required:
			c.refuse(wf, "the reader lacks field %d; a required field may not be removed", wf.Number())
		case keptOneofs[oneofOf(wf)]:
			c.refuse(wf, "the reader lacks field %d; part of the oneof %s may not be removed", wf.Number(), oneofOf(wf).Name())
		}
	}
	firstIn := map[protoreflect.OneofDescriptor]protoreflect.FieldDescriptor{} // the writer's field, by the reader's oneof
	for i := range r.Fields().Len() {
		rf := r.Fields().Get(i)
		wf, oneof := written[rf.Number()], oneofOf(rf)
		switch first := firstIn[oneof]; {
		case rf.Cardinality() == protoreflect.Required && (wf == nil || wf.Cardinality() != protoreflect.Required):
			c.refuse(rf, "the writer may leave field %d out; a required field may not be added", rf.Number())
		case wf == nil || oneof == nil:
		case first == nil:
			firstIn[oneof] = wf
		case oneofOf(wf) == nil || oneofOf(wf) != oneofOf(first):
			c.refuse(rf, "the writer can set both %s and %s, so they may not move into the oneof %s", first.Name(), wf.Name(), oneof.Name())
		}
	}
}

// fieldsByNumber exists because the compiler's descriptors search a list for each look-up.
func fieldsByNumber(m protoreflect.MessageDescriptor) map[protoreflect.FieldNumber]protoreflect.FieldDescriptor {
	fields := make(map[protoreflect.FieldNumber]protoreflect.FieldDescriptor, m.Fields().Len())
	for i := range m.Fields().Len() {
		fields[m.Fields().Get(i).Number()] = m.Fields().Get(i)
	}
	return fields
}

// oneofOf returns nil for the oneof that proto3's `optional` implies.
func oneofOf(f protoreflect.FieldDescriptor) protoreflect.OneofDescriptor {
	if f.HasOptionalKeyword() {
		return nil
	}
	return f.ContainingOneof()
}

func (c *protobufComparison) field(r, w protoreflect.FieldDescriptor) {
	switch {
	case r.IsMap() && w.IsMap():
		c.compareLater(r.Message(), w.Message())
	case encodingOf(r.Kind()) != encodingOf(w.Kind()) || r.Message() != nil && r.Message().FullName() != w.Message().FullName():
		c.refuse(r, "the type of field %d may not change from %s to %s", r.Number(), typeName(w), typeName(r))
	case r.IsList() != w.IsList() && r.Message() == nil && encodingOf(r.Kind()) != protoreflect.BytesKind:
		c.refuse(r, "field %d is a number, and may not change between repeated and single", r.Number())
	case r.Message() != nil:
		c.compareLater(r.Message(), w.Message())
	}
}

// encodingOf returns one kind for all that read each other's bytes.
func encodingOf(k protoreflect.Kind) protoreflect.Kind {
	switch k {
	case protoreflect.Int32Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.BoolKind, protoreflect.EnumKind:
		return protoreflect.Int64Kind
	case protoreflect.Sint32Kind:
		return protoreflect.Sint64Kind
	case protoreflect.StringKind:
		return protoreflect.BytesKind
	case protoreflect.Sfixed32Kind:
		return protoreflect.Fixed32Kind
	case protoreflect.Sfixed64Kind:
		return protoreflect.Fixed64Kind
	default:
		return k
	}
}

func typeName(f protoreflect.FieldDescriptor) string {
	switch {
	case f.IsMap():
		return "a map"
	case f.Message() != nil:
		return string(f.Message().FullName())
	default:
		return f.Kind().String()
	}
}
