package schema

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// series joins a format's texts for the numbers from 1 to count.
func series(format, separator string, count int) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(parts, separator)
}

func TestWhatEveryDeclarationRepeatsHasALimit(t *testing.T) {
	type message = descriptorpb.DescriptorProto
	serialized := func(file *descriptorpb.FileDescriptorProto) string {
		data, _ := proto.Marshal(file)
		return base64.StdEncoding.EncodeToString(data)
	}
	for _, length := range []int{maxNameBytes/2 - 10, maxNameBytes/2 + 10} {
		half := strings.Repeat("n", length)
		for i, c := range []struct {
			kind Type
			text string
		}{
			{Avro, `{"type":"fixed","size":1,"namespace":"@","name":"@"}`},
			{Protobuf, `message @ { message @ {} }`},
			{Protobuf, `message @ { optional int32 @ = 1; }`},
			{Protobuf, `enum E { @@ = 0; }`},
			{Protobuf, serialized(&descriptorpb.FileDescriptorProto{MessageType: []*message{{Name: &half, NestedType: []*message{{Name: &half}}}}})},
			{JSON, `{"$id":"urn:@@"}`},
			{JSON, `{"$id":"@/","items":{"$id":"@"}}`},
		} {
			_, err := Parse(c.kind, strings.ReplaceAll(c.text, "@", half), nil)
			if refused := strings.Contains(fmt.Sprint(err), errLongName.Error()); refused != (length > maxNameBytes/2) || !refused && err != nil {
				t.Errorf("case %d, with names of %d bytes: %v", i, length, err)
			}
		}
	}
	aliased := fmt.Sprintf(`{"type":"fixed","size":1,"name":"%s.F","aliases":[%s]}`, strings.Repeat("n", 1000), series(`"a%d"`, ",", 3000))
	if _, err := parseAvro(aliased, nil); !errors.Is(err, errTooLarge) {
		t.Errorf("aliases: %v", err)
	}
}

func TestAnImportCountsForEachURLThatNamesIt(t *testing.T) {
	item := Import{"item.json", `{"description":"` + strings.Repeat("x", 1<<20) + `"}`}
	mustParse(t, JSON, `{"allOf":[`+series(`{"$ref":"item.json","title":"%d"}`, ",", 20)+`]}`, item)
	_, err := Parse(JSON, `{"allOf":[`+series(`{"$ref":"%d/item.json"}`, ",", 20)+`]}`, []Import{item})
	if err == nil || !strings.Contains(err.Error(), "every URL that names it") {
		t.Fatal(err)
	}
}

func TestThePathInAProblemIsBounded(t *testing.T) {
	reader := mustParse(t, JSON, `{"type":"object","properties":{"`+strings.Repeat("é", 10_000)+`":{"$ref":"#"}}}`)
	writer := mustParse(t, JSON, strings.Repeat(`{"type":"object","additionalProperties":`, 50)+"true"+strings.Repeat("}", 50))
	if got := reader.Reads(writer, false); len(got) != 1 || len(got[0].Path) > 3*maxNameBytes {
		t.Fatalf("got %.5000v", got)
	}
	if got := pathTo(strings.Repeat("a", 1<<20), strings.Repeat("b", 1<<20)); len(got) > 3*maxNameBytes {
		t.Fatalf("a path has %d bytes", len(got))
	}
}

func TestPublicImportsHaveALimit(t *testing.T) {
	parse := func(files int) error {
		var imports []Import
		for i := range files {
			imports = append(imports, Import{fmt.Sprint(i + 1), `syntax="proto3";` + series(`import public "%d";`, "", i)})
		}
		_, err := Parse(Protobuf, fmt.Sprintf(`syntax="proto3"; import "%d"; message M { M m = 1; }`, files), imports)
		return err
	}
	if err := parse(10); err != nil {
		t.Error(err)
	}
	if err := parse(70); err == nil || !strings.Contains(err.Error(), "fewer public imports") {
		t.Error(err)
	}
}

func TestNamesDoNotExpandARecordWithoutBound(t *testing.T) {
	name := strings.Repeat("n", 500)
	avro := mustParse(t, Avro, `{"type":"array","items":{"type":"record","name":"R","fields":[{"name":"`+strings.Repeat(name, 100)+`","type":"int"}]}}`)
	protobuf := mustParse(t, Protobuf, `syntax="proto3"; message M { repeated M m = 101; `+series("int32 "+name+"%[1]d = %[1]d;", "", 100)+`}`)
	for count, want := range map[int]error{2: nil, 1000: errExpands} {
		if _, err := avro.Decode(slices.Concat(binary.AppendVarint(nil, int64(count)), make([]byte, count+1))); !errors.Is(err, want) {
			t.Errorf("%d Avro records: %v", count, err)
		}
		if _, err := protobuf.Decode(append([]byte{0}, bytes.Repeat([]byte{0xaa, 0x06, 0}, count)...)); !errors.Is(err, want) {
			t.Errorf("%d Protobuf messages: %v", count, err)
		}
	}
}
