package config

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const cleanFile = `# A node
node.id=1
listeners=PLAINTEXT://k1.example.com:9092,CONTROLLER://k1.example.com:9093
controller.listener.names=CONTROLLER
controller.quorum.voters=1@k1.example.com:9093,2@k2.example.com:9093
log.dirs=/var/lib/données
min.insync.replicas=2
unclean.leader.election.enable=true
`

// asSaved returns cleanFile as editors and people write it.
func asSaved() map[string]string {
	replace := func(old, with string) string { return strings.ReplaceAll(cleanFile, old, with) }
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(replace("\n", "\r\n"))
		return text
	}
	return map[string]string{
		"CRLF":                  replace("\n", "\r\n"),
		"CR":                    replace("\n", "\r"),
		"byte order mark":       "\ufeff" + replace("# A node\n", ""),
		"UTF-16LE":              utf16(unicode.LittleEndian),
		"UTF-16BE":              utf16(unicode.BigEndian),
		"Latin-1 in a comment":  replace("A node", "Un n\xf6ud"),
		"the same after a mark": "\ufeff" + replace("A node", "Un n\xf6ud"),
		"Java's escapes":        replace("é", `\u00e9`),
		"escaped colons":        replace(":", `\:`),
		"colons":                replace("=", ": "),
		"spaces":                replace("=", " "),
		"padding":               replace("=", " \t= "),
		"no-break spaces":       replace("=", "\u00a0=\u00a0"),
		"trailing spaces":       replace("\n", " \t\n"),
		"indentation":           replace("\n", "\n\n   "),
		"continuation lines":    replace(",", ",\\\n    "),
		"continuation in CRLF":  replace(",", ",\\ \r\n\t"),
		"other comments":        "! Узел 一 ✅ \\\n" + cleanFile,
		"no last line break":    strings.TrimSpace(cleanFile),
	}
}

func TestFilesReadAlikeHoweverTheyWereSaved(t *testing.T) {
	summary := func(text string) string {
		n, notices := mustLoad(t, text)
		return fmt.Sprint(n.ID, n.Listeners, n.Quorum.Voters, n.LogDirs, *n.Topic(nil), notices)
	}
	clean, err := ReadProperties(writeFile(t, cleanFile))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range asSaved() {
		equal(t, name, summary(text), summary(cleanFile))
		if got, err := ReadProperties(writeFile(t, text)); err != nil || !maps.Equal(got, clean) {
			t.Errorf("%s, as a client's file: %v, %v", name, got, err)
		}
	}
	equal(t, "TRUE", summary(strings.NewReplacer("true", "TRUE", ",", " , ").Replace(cleanFile)), summary(cleanFile))
}

func TestWhatIsAmbiguousNamesFileLineAndCure(t *testing.T) {
	for line, cure := range map[string]string{
		"num.partitions=12 # for now":          "move it to a line of its own",
		"delete.topic.enable=true\t# too":      "move it to a line of its own",
		`broker.rack="east"`:                   "remove the quotes",
		"broker.rack=“east”":                   "remove the quotes",
		"broker.rack=Z\xfcrich":                "broker.rack=\"Z\ufffdrich\": this is not valid text: save the file as UTF-8",
		"broker.rack=${RACK}":                  "${env:NAME}",
		`ssl.keystore.location=C:\users\k.jks`: `write \\ for a backslash`,
	} {
		path := writeFile(t, cleanFile+line)
		_, _, asNode := Load(path, nil, nil)
		_, asClient := ReadProperties(path)
		contains(t, fmt.Sprint(asNode), "server.properties:9", cure)
		contains(t, fmt.Sprint(asClient), "server.properties:9", cure)
	}
}

func TestAFileWithNothingInItGetsAWarning(t *testing.T) {
	_, notices, err := Load(writeFile(t, ""), nil, nil)
	contains(t, fmt.Sprint(joined(notices), err), "holds no settings", "log.dirs is not set")
}
