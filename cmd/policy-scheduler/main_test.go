package main

import (
	"context"
	"os"
	"strings"
	"testing"
)

func run(ctx context.Context, args []string, std streams) int {
	return execute(ctx, newRootCommand(), args, std)
}

func TestHelpAndUsageErrors(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("broken.rego", []byte("package scheduler.broken\n\ndeny contains if {{\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		args   string
		status int
		want   string // on standard output if the status is 0, else on standard error
	}{
		{"--help", 0, "Examples:"},
		{"-h", 0, "--secure-port"},
		{"--version", 0, "policy-scheduler "},
		{"--version=v9", 2, `--version: "v9" is not supported`},
		{"--logging-format=json --kubeconfig=absent --builtin-policies=false", 2, `"level":"ERROR","msg":"Exiting","err":"load the kubeconfig`},
		{"--write-config-to=absent/config.yaml", 2, "--write-config-to: open absent/config.yaml"},
		{"help", 0, "  simulate "},
		{"help simulate", 0, "policy-scheduler simulate"},
		{"help policies show", 0, "policy-scheduler policies show NAME"},
		{"version", 0, "policy-scheduler devel"},
		{"completion bash", 0, "__start_policy-scheduler"},
		{"simulat", 2, `unknown command "simulat"; did you mean simulate?`},
		{"simulat -f cluster.yaml", 2, `unknown command "simulat"; did you mean simulate?`},
		{"frobnicate", 2, `unknown command "frobnicate"; see 'policy-scheduler --help'`},
		{"policies lst", 2, `unknown command "lst"; did you mean list?`},
		{"policies show", 2, "say list, show NAME or schema"},
		{"check --no-such-flag", 2, "unknown flag: --no-such-flag; see 'policy-scheduler check --help'"},
		{"help simulat", 2, `unknown command "simulat"`},
		{"--no-such-flag", 2, "unknown flag: --no-such-flag; see 'policy-scheduler --help'"},
		{"--bad\x1b[2J", 2, `--bad\x1b[2J`},
		{"--leader-elect false", 2, `unexpected argument "false"`},
		{"--config=absent.yaml", 2, "absent.yaml: no such file"},
		{"--kubeconfig=absent --builtin-policies=false", 2, "absent: no such file"},
		{"--kubeconfig=absent --policy-timeout=0", 2, "--policy-timeout: 0s must be positive"},
		{"--kubeconfig=absent --builtin-policies=false --policy-dir=.", 2, "broken.rego:3:"},
	} {
		var out, errs strings.Builder
		status := run(t.Context(), strings.Fields(test.args), streams{strings.NewReader(""), &out, &errs})
		got, silent := out.String(), errs.String()
		if test.status != 0 {
			got, silent = silent, got
		}
		if status != test.status || !strings.Contains(got, test.want) || silent != "" {
			t.Errorf("%q: want status %d and %q; got status %d\nstdout: %s\nstderr: %s", test.args, test.status, test.want, status, &out, &errs)
		}
	}
}
