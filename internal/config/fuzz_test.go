package config

import (
	"strings"
	"testing"
)

func FuzzFile(f *testing.F) {
	f.Add(header + "profiles:\n- schedulerName: a\n  plugins: {score: {disabled: [{name: '*'}]}}\n  pluginConfig: [{name: NodeResourcesFit, args: {}}]\n")
	f.Add(header + "leaderElection: {leaseDuration: 20s}\nclientConnection: {qps: 5, burst: 9}\npodMaxBackoffSeconds: 3\n---\n")
	f.Add(utf16WithCRLF(header))
	f.Fuzz(func(t *testing.T, text string) {
		config, err := load(t, "", text)
		if err != nil && !strings.Contains(err.Error(), "c.yaml") {
			t.Fatalf("the error names no file: %v", err)
		}
		if err == nil && len(config.Profiles) == 0 {
			t.Fatal("there is no scheduler name")
		}
	})
}
