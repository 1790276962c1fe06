package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/client"
	"github.com/tidemark-log/tidemark/internal/registry/schema"
)

// schemaSource holds the flags that describe a schema's file.
type schemaSource struct {
	format     string
	references []string
	normalize  bool
}

func (s *schemaSource) addTo(cmd *cobra.Command) *cobra.Command {
	f := cmd.Flags()
	f.StringVar(&s.format, "type", "", "the schema's `type`: avro, protobuf or json (default by the file's ending: .avsc, .proto or .json)")
	f.StringArrayVar(&s.references, "reference", nil, "a type, import or $ref that another subject has, as `name=subject[@version]`; repeatable")
	f.BoolVar(&s.normalize, "normalize", false, "sort whatever has no order of its own")
	completeWords(cmd, "type", "avro", "protobuf", "json")
	return cmd
}

func (t *schemasTool) registerCommand() *cobra.Command {
	return t.source.addTo(&cobra.Command{
		Use: "register SUBJECT FILE", Short: "Register a schema as a subject's next version",
		Example: `  tidemark schemas register orders-value order.avsc
  tidemark schemas register orders-value order.proto --reference shop/item.proto=item@2`,
		Args: needsArgs(2), RunE: t.running(t.register),
	})
}

func (t *schemasTool) checkCommand() *cobra.Command {
	return t.source.addTo(&cobra.Command{
		Use: "check SUBJECT FILE", Short: "Say whether a schema is compatible with a subject",
		Long:    "Say whether a schema is compatible with a subject, and change nothing. If it is not, the exit code is 4.",
		Example: "  tidemark schemas check orders-value order.avsc", Args: needsArgs(2), RunE: t.running(t.check),
	})
}

// post sends a file's schema to a path that ends in a subject's versions.
func (t *schemasTool) post(ctx context.Context, root string, args []string, reply any) error {
	content, err := t.readSchema(ctx, args[1])
	if err != nil {
		return err
	}
	return t.registry.Call(ctx, http.MethodPost, fmt.Sprintf("%s%s/versions?normalize=%t", root, client.SubjectPath(args[0]), t.source.normalize), content, reply)
}

func (t *schemasTool) register(ctx context.Context, args []string) error {
	var e registry.Entry
	if err := t.post(ctx, "", args, &e); err != nil {
		return err
	}
	t.result(e, func() { t.out.Printf("It is version %d of %s, with id %d.\n", e.Version, e.Subject, e.ID) })
	return nil
}

func (t *schemasTool) check(ctx context.Context, args []string) error {
	var verdict struct {
		Compatible bool     `json:"is_compatible"`
		Messages   []string `json:"messages"`
	}
	if err := t.post(ctx, "/compatibility", args, &verdict); err != nil {
		return err
	}
	t.result(verdict, func() {
		if verdict.Compatible {
			t.out.Printf("It is compatible with %s.\n", args[0])
		}
		for _, message := range verdict.Messages {
			t.out.Printf("%s\n", message)
		}
	})
	if !verdict.Compatible {
		return &exitError{code: exitNo}
	}
	return nil
}

// readSchema reads a file, or standard input for "-", however an editor has saved it.
func (t *schemasTool) readSchema(ctx context.Context, path string) (c registry.Content, err error) {
	byEnding := map[string]schema.Type{".avsc": schema.Avro, ".proto": schema.Protobuf, ".json": schema.JSON}
	if c.Type = cmp.Or(schema.Type(strings.ToUpper(t.source.format)), byEnding[strings.ToLower(filepath.Ext(path))]); c.Type == "" {
		return c, usagef("%s does not end in .avsc, .proto or .json: give --type", path)
	}
	for _, flag := range t.source.references {
		r, err := parseReference(flag)
		if err != nil {
			return c, err
		}
		c.References = append(c.References, r)
	}
	input := t.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return c, err
		}
		defer file.Close()
		input = file
	}
	text, err := interruptibly(ctx, func() ([]byte, error) {
		return io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), schema.MaxBytes+1))
	})
	switch c.Text = string(text); {
	case err != nil:
		return c, err
	case len(text) > schema.MaxBytes:
		return c, fmt.Errorf("%s is larger than the limit of %d bytes: split it, and use --reference", path, schema.MaxBytes)
	case !utf8.Valid(text):
		return c, fmt.Errorf("%s is not UTF-8: save it in that encoding", path)
	}
	return c, nil
}

func parseReference(flag string) (registry.Reference, error) {
	name, subject, _ := strings.Cut(flag, "=")
	r := registry.Reference{Name: name, Subject: subject, Version: registry.Latest}
	if at := strings.LastIndexByte(subject, '@'); at >= 0 {
		if version, err := strconv.ParseUint(subject[at+1:], 10, 31); err == nil {
			r.Subject, r.Version = subject[:at], int32(version)
		}
	}
	if r.Name == "" || r.Subject == "" {
		return r, usagef("--reference takes name=subject, or name=subject@version")
	}
	return r, nil
}
