package config

// SchemaValidation says which parts of a topic's records must name a registered schema.
type SchemaValidation struct {
	Keys, Values bool
	// Subjects count beside TOPIC-key and TOPIC-value. One that ends in * is a prefix.
	Subjects []string
}

// SchemaValidationKeys returns the names of the topic settings that fill a SchemaValidation.
func SchemaValidationKeys() (names []string) {
	for _, k := range schemaValidationKeys(new(SchemaValidation)) {
		names = append(names, k.name)
	}
	return names
}

func schemaValidationKeys(v *SchemaValidation) []topicKey {
	return []topicKey{
		{"tidemark.value.schema.validation", "false", nil, boolean(&v.Values),
			"Refuses records whose value names no schema that is registered under the subject `TOPIC-value`."},
		{"tidemark.key.schema.validation", "false", nil, boolean(&v.Keys),
			"The same for keys, and `TOPIC-key`."},
		{"tidemark.schema.subjects", "", nil, listOf(&v.Subjects, plain),
			"Further subjects that those two accept. A final `*` matches any ending."},
	}
}
