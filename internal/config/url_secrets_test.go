package config

import "testing"

func TestURLSecretsAreHiddenAndQuotingSurvives(t *testing.T) {
	for text, want := range map[string]string{
		`https://me:p@ss@idp/token?key=a\b and more`:   `https://[hidden]@idp/token?[hidden] and more`,
		`{"error": "Get \"https://idp/?key=a\": EOF"}`: `{"error": "Get \"https://idp/?[hidden]\": EOF"}`,
		`SASL_SSL://host:9092,SSL://:9093`:             `SASL_SSL://host:9092,SSL://:9093`,
	} {
		if got := HideURLSecrets(text); got != want {
			t.Errorf("%s becomes %s, want %s", text, got, want)
		}
	}
}
