package auth

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jcmturner/gokrb5/v8/types"
)

const kerberosRulesKey = "sasl.kerberos.principal.to.local.rules"

// kerberosNames turns principals into the names of users.
type kerberosNames struct {
	rules        []kerberosRule
	defaultRealm string
}

// kerberosRule is RULE:[components:format](match)s/from/to/g/L. DEFAULT has no components.
type kerberosRule struct {
	components  int
	format      string
	match, from *regexp.Regexp // or nil
	to          string
	everywhere  bool
	letterCase  string // "L", "U" or ""
}

var (
	kerberosRuleSyntax = regexp.MustCompile(`^(?:DEFAULT|RULE:\[([12]):([^\]]*)\](?:\((.*?)\))?(?:s/([^/]*)/([^/]*)/(g)?)?/?([LU])?)\s*(?:,\s*|$)`)
	formatPart         = regexp.MustCompile(`\$\d*`)
)

func newKerberosNames(s Settings, defaultRealm string) (kerberosNames, error) {
	names := kerberosNames{defaultRealm: defaultRealm}
	for text := cmp.Or(get(s, kerberosRulesKey), "DEFAULT"); text != ""; {
		match := kerberosRuleSyntax.FindStringSubmatch(text)
		if match == nil {
			return names, s.Errorf(kerberosRulesKey, "write %.60q as DEFAULT or RULE:[1:$1@$0](pattern)s/from/to/, with an optional g, /L or /U, and commas between", text)
		}
		rule, err := newKerberosRule(match)
		if err != nil {
			return names, s.Errorf(kerberosRulesKey, "%s: %v", strings.TrimRight(match[0], ", "), err)
		}
		names.rules, text = append(names.rules, rule), text[len(match[0]):]
	}
	return names, nil
}

func newKerberosRule(match []string) (r kerberosRule, err error) {
	r = kerberosRule{format: match[2], everywhere: match[6] != "", letterCase: match[7]}
	r.components, _ = strconv.Atoi(match[1]) // 0 for DEFAULT
	for _, part := range formatPart.FindAllString(r.format, -1) {
		if n, err := strconv.Atoi(part[1:]); err != nil || n > r.components {
			return r, fmt.Errorf("the format can use only $0 to $%d", r.components)
		}
	}
	if match[3] != "" {
		r.match, err = regexp.Compile(`^(?:` + match[3] + `)$`)
	}
	if err == nil && match[4] != "" {
		r.from, err = regexp.Compile(match[4])
	}
	if err != nil {
		return r, fmt.Errorf("use a pattern without look-around or back-references: %w", err)
	}
	if r.from != nil {
		r.to = replacementPart.ReplaceAllStringFunc(match[5], func(part string) string { return fromJava(part, r.from.NumSubexp()) })
	}
	return r, nil
}

// userOf applies the first rule that matches the principal.
func (n kerberosNames) userOf(name types.PrincipalName, realm string) (string, error) {
	principal, parts := name.PrincipalNameString()+"@"+realm, append([]string{realm}, name.NameString...)
	// A separator inside a part could make it pass for another principal.
	if len(parts) < 2 || len(parts) > 3 || slices.ContainsFunc(parts, notSimple) {
		return "", fmt.Errorf("the principal %.200q is not NAME@REALM or NAME/HOST@REALM", principal)
	}
	for _, rule := range n.rules {
		user, matches := rule.apply(parts, n.defaultRealm)
		if matches && notSimple(user) {
			return "", fmt.Errorf("%s turns %.200q into %.200q, which is not a simple name", kerberosRulesKey, principal, user)
		} else if matches {
			return user, nil
		}
	}
	return "", fmt.Errorf("no rule of %s matches %.200q; DEFAULT is only for the realm %q", kerberosRulesKey, principal, n.defaultRealm)
}

func notSimple(name string) bool { return name == "" || strings.ContainsAny(name, "/@") }

// apply takes the realm, and then the components.
func (r kerberosRule) apply(parts []string, defaultRealm string) (user string, matches bool) {
	if r.components == 0 {
		return parts[1], parts[0] == defaultRealm
	} else if r.components != len(parts)-1 {
		return "", false
	}
	user = formatPart.ReplaceAllStringFunc(r.format, func(part string) string {
		n, _ := strconv.Atoi(part[1:]) // It was checked.
		return parts[n]
	})
	switch {
	case r.match != nil && !r.match.MatchString(user):
		return "", false
	case r.from == nil:
	case r.everywhere:
		user = r.from.ReplaceAllString(user, r.to)
	default:
		if at := r.from.FindStringSubmatchIndex(user); at != nil {
			user = user[:at[0]] + string(r.from.ExpandString(nil, r.to, user, at)) + user[at[1]:]
		}
	}
	switch r.letterCase {
	case "L":
		user = strings.ToLower(user)
	case "U":
		user = strings.ToUpper(user)
	}
	return user, true
}
