package schema

import (
	"fmt"
	"strings"
	"text/scanner"

	"google.golang.org/protobuf/types/descriptorpb"
)

// These checks come before the compiler, whose time and memory they bound.

const (
	// maxOneofs bounds those of one message, over which the compiler takes quadratic time.
	maxOneofs = 5000
	// maxImportPaths bounds the ways from one file to others by `import public`.
	// The compiler follows each for every name, and each file can double them.
	maxImportPaths = 10_000
)

var errTooManyOneofs = fmt.Errorf("a message has more than the limit of %d oneofs and optional fields", maxOneofs)

// checkLimits checks a file's text. Protobuf's comments and strings are enough
// like Go's for Go's scanner to skip them. The parser bounds the package's name.
func checkLimits(text string) error {
	var s scanner.Scanner
	s.Init(strings.NewReader(text))
	s.Mode = scanner.ScanIdents | scanner.ScanChars | scanner.ScanStrings | scanner.ScanComments | scanner.SkipComments
	s.Error = func(*scanner.Scanner, string) {}
	// A level of brackets has the lengths of the names around it, and of the last one that it declares.
	type level struct{ oneofs, enclosing, declared int }
	levels, previous := []level{{}}, ""
	for token := s.Scan(); token != scanner.EOF; token = s.Scan() {
		word, depth := s.TokenText(), len(levels)-1
		here := &levels[depth]
		if token == scanner.Ident && here.enclosing+len(word) > maxNameBytes {
			return errLongName
		}
		switch previous {
		case "message", "group", "enum", "service":
			here.declared = len(word)
		}
		switch previous = word; word {
		case "{", "[", "<":
			if levels = append(levels, level{enclosing: here.enclosing + here.declared}); depth == MaxDepth {
				return errTooDeep
			}
		case "}", "]", ">":
			levels = levels[:max(depth, 1)]
		case "oneof", "optional":
			if here.oneofs++; here.oneofs > maxOneofs {
				return errTooManyOneofs
			}
		}
	}
	return nil
}

// checkDescriptor is checkLimits for a file that came serialized.
func checkDescriptor(file *descriptorpb.FileDescriptorProto) error {
	if len(file.GetPackage()) > maxNameBytes {
		return errLongName
	}
	for _, service := range file.Service {
		if len(service.GetName()) > maxNameBytes {
			return errLongName
		}
	}
	return checkDeclarations(file.MessageType, file.EnumType, 0)
}

func checkDeclarations(messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto, enclosing int) error {
	for _, e := range enums {
		if enclosing+len(e.GetName()) > maxNameBytes {
			return errLongName
		}
	}
	for _, m := range messages {
		own := enclosing + len(m.GetName())
		switch {
		case own > maxNameBytes:
			return errLongName
		case len(m.OneofDecl) > maxOneofs:
			return errTooManyOneofs
		}
		if err := checkDeclarations(m.NestedType, m.EnumType, own); err != nil {
			return err
		}
	}
	return nil
}

// unlinked returns nil for a file that does not parse, which the compiler will report.
func unlinked(path, text string) (file *descriptorpb.FileDescriptorProto) {
	defer func() { _ = recover() }() // The compiler guards its parser in the same way.
	if file = descriptorIn(text); file == nil && checkLimits(text) == nil {
		file, _ = parseWithMapEntries(path, text)
	}
	return file
}

func checkPublicImports(sources map[string]string) error {
	possible := false
	for path, text := range sources {
		possible = possible || path != rootFile && (strings.Contains(text, "public") || descriptorIn(text) != nil)
	}
	if !possible {
		return nil
	}
	imports, public := map[string][]string{}, map[string][]string{}
	for path, text := range sources {
		file := unlinked(path, text)
		imports[path] = file.GetDependency()
		for _, i := range file.GetPublicDependency() {
			if i >= 0 && int(i) < len(file.Dependency) {
				public[path] = append(public[path], file.Dependency[i])
			}
		}
	}
	known := map[string]int{}
	var pathsThrough func(files []string) int
	pathsThrough = func(files []string) (sum int) {
		for _, path := range files {
			if known[path] == 0 {
				known[path] = 1 // which ends a cycle
				known[path] = 1 + pathsThrough(public[path])
			}
			sum = min(sum+known[path], maxImportPaths+1)
		}
		return sum
	}
	for _, files := range imports {
		if pathsThrough(files) > maxImportPaths {
			return fmt.Errorf("a file reaches its imports in more than the limit of %d ways; use fewer public imports", maxImportPaths)
		}
	}
	return nil
}
