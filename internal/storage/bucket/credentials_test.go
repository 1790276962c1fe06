package bucket

import (
	"os"
	"path/filepath"
	"testing"
)

func TestKeysComeFromTheVariablesAndThenFromTheProfile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "credentials")
	const profiles = "[default]\r\naws_access_key_id = usual\r\naws_secret_access_key = s\r\n[backup]\r\naws_access_key_id = chosen\r\naws_secret_access_key = s\r\n"
	if err := os.WriteFile(file, []byte(profiles), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(t.TempDir(), "config"))
	t.Setenv("AWS_SECRET_ACCESS_KEY", "s")
	t.Setenv("AWS_ACCESS_KEY", "")
	for _, c := range []struct{ variable, profile, want string }{{"", "", "usual"}, {"", "backup", "chosen"}, {"stated", "backup", "stated"}} {
		t.Setenv("AWS_ACCESS_KEY_ID", c.variable)
		t.Setenv("AWS_PROFILE", c.profile)
		source := &keySource{providers: keyProviders(false)[:2]} // Any further one would use the network.
		if keys, err := source.Retrieve(); err != nil || keys.AccessKeyID != c.want {
			t.Errorf("%+v gave %q and %v", c, keys.AccessKeyID, err)
		}
	}
}
