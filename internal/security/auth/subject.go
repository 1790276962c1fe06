package auth

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// attributeSET is one part of a distinguished name. The suffix of its name tells
// encoding/asn1 that it is a set.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// subjectOf writes a certificate's subject as Java's X500Principal.getName does,
// since existing ACLs name users that way. Go's own form differs for DC, UID,
// serial numbers and repeated attributes.
func subjectOf(c *x509.Certificate) (string, error) {
	var parts []attributeSET
	if _, err := asn1.Unmarshal(c.RawSubject, &parts); err != nil {
		return "", err
	}
	var name []string
	for _, part := range slices.Backward(parts) {
		var attributes []string
		for _, a := range part {
			var text string
			keyword := keywordFor(a.Type.String())
			if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); err == nil && keyword != "" {
				attributes = append(attributes, keyword+"="+escapeAttribute(text))
			} else {
				attributes = append(attributes, fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes))
			}
		}
		name = append(name, strings.Join(attributes, "+"))
	}
	return strings.Join(name, ","), nil
}

func keywordFor(oid string) string {
	return map[string]string{
		"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
		"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
	}[oid]
}

func escapeAttribute(text string) string {
	first, last := len(text)-len(strings.TrimLeft(text, " ")), len(strings.TrimRight(text, " "))
	var escaped strings.Builder
	for i, r := range text {
		if r == 0 {
			escaped.WriteString(`\00`)
			continue
		}
		if strings.ContainsRune(`,=+<>#;"\`, r) || i < first || i >= last {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

// mappingRule is one rule of ssl.principal.mapping.rules (KIP-371). DEFAULT has no pattern.
type mappingRule struct {
	pattern     *regexp.Regexp
	replacement string
	letterCase  string // "L", "U" or ""
}

var (
	ruleSyntax      = regexp.MustCompile(`^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,\s*|$)`)
	replacementPart = regexp.MustCompile(`\\.|\$\d+`)
)

func parseMappingRules(text string) ([]mappingRule, error) {
	var rules []mappingRule
	for text != "" {
		match := ruleSyntax.FindStringSubmatch(text)
		if match == nil {
			return nil, errors.New("write each rule as DEFAULT or RULE:pattern/replacement/, with an optional L or U, and commas between")
		}
		text = text[len(match[0]):]
		if strings.HasPrefix(strings.TrimSpace(match[0]), "DEFAULT") {
			rules = append(rules, mappingRule{})
			continue
		}
		pattern, err := regexp.Compile(`^(?:` + match[1] + `)$`)
		if err != nil {
			return nil, fmt.Errorf("use a pattern without look-around or back-references: %w", err)
		}
		replacement := replacementPart.ReplaceAllStringFunc(match[2], func(part string) string { return fromJava(part, pattern.NumSubexp()) })
		rules = append(rules, mappingRule{pattern, replacement, match[3]})
	}
	return rules, nil
}

// fromJava translates an escape or a group's number in a replacement. Digits
// beyond the pattern's groups are text, as in Kafka. Go would drop them all, and
// so give different subjects one name.
func fromJava(part string, groups int) string {
	switch {
	case part == `\$`:
		return "$$"
	case part[0] == '\\':
		return part[1:]
	}
	for end := len(part); end > 1; end-- {
		if group, err := strconv.Atoi(part[1:end]); err == nil && group <= groups {
			return fmt.Sprintf("${%d}%s", group, part[end:])
		}
	}
	return "$" + part
}

// certificateUser returns the user whom a verified certificate stands for.
func certificateUser(c *x509.Certificate, rules []mappingRule) (string, error) {
	subject, err := subjectOf(c)
	if err != nil {
		return "", err
	}
	return userOf(subject, rules)
}

// userOf applies the first rule that matches the subject.
func userOf(subject string, rules []mappingRule) (string, error) {
	for _, rule := range rules {
		if rule.pattern == nil {
			return subject, nil
		}
		match := rule.pattern.FindStringSubmatchIndex(subject)
		if match == nil {
			continue
		}
		user := string(rule.pattern.ExpandString(nil, rule.replacement, subject, match))
		switch rule.letterCase {
		case "L":
			return strings.ToLower(user), nil
		case "U":
			return strings.ToUpper(user), nil
		}
		return user, nil
	}
	return "", fmt.Errorf("no rule of ssl.principal.mapping.rules matches the certificate of %q", subject)
}
