// Command demo shows policy-scheduler placing examples/demo on a real API
// server, and policy edits taking effect. Run it with `make demo`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// The edit that lets the waiting pod run.
const (
	policyFile = "databases.rego"
	beforeEdit = `{"dev", "test"}`
	afterEdit  = `{"dev", "test", "staging"}`
)

type options struct {
	scheduler string
	example   string
	keep      bool
}

// demo is a running control plane and scheduler.
type demo struct {
	cp        *controlplane.ControlPlane
	scheduler *controlplane.Process
	policyDir string // a temporary copy of the example's policies
}

func main() {
	var opts options
	flag.StringVar(&opts.scheduler, "scheduler", "bin/policy-scheduler", "the scheduler's binary")
	flag.StringVar(&opts.example, "example", "examples/demo", "the folder with the manifests and policies")
	flag.BoolVar(&opts.keep, "keep", false, "leave the cluster running until Ctrl-C")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A closed pipe, as in `make demo | head`, must not end the program before it cleans up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := run(ctx, opts)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case err == nil:
		fmt.Println("\nStopped the cluster and removed its files.")
	case interrupted:
		fmt.Println("\nInterrupted. Stopped the cluster and removed its files.")
		os.Exit(130)
	default:
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options) error {
	heading("1. Start etcd, kube-apiserver and policy-scheduler")
	cp, err := controlplane.Start(ctx)
	if err != nil {
		return err
	}
	defer cp.Stop()
	d := &demo{cp: cp, policyDir: filepath.Join(cp.Dir, "policies")}
	if err := d.startScheduler(opts); err != nil {
		return err
	}
	defer d.scheduler.Kill()

	heading("2. Apply " + opts.example)
	if err := applyFolder(ctx, cp.Client, opts.example); err != nil {
		return err
	}
	if err := d.showNodes(ctx); err != nil {
		return err
	}
	heading("3. See where the pods went")
	if err := d.showPlacement(ctx); err != nil {
		return err
	}
	heading("4. Edit a policy while the scheduler runs")
	if err := d.editPolicy(); err != nil {
		return err
	}
	heading("5. The waiting pod binds")
	if err := d.showRecovery(ctx, time.Now()); err != nil {
		return err
	}
	heading("6. Add a policy that moves running pods")
	if err := d.showMoves(ctx); err != nil {
		return err
	}
	if opts.keep {
		d.showHowToExplore()
		<-ctx.Done()
	}
	return nil
}

func (d *demo) startScheduler(opts options) (err error) {
	if err := os.CopyFS(d.policyDir, os.DirFS(filepath.Join(opts.example, "policies"))); err != nil {
		return fmt.Errorf("copy the policies of %s: %w", opts.example, err)
	}
	d.scheduler, err = controlplane.StartProcess(d.logPath(), opts.scheduler,
		"--kubeconfig="+d.cp.Kubeconfig, "--policy-dir="+d.policyDir, "--leader-elect=false", "--secure-port=0")
	if err != nil {
		return err
	}
	show("API server: " + d.cp.Config.Host)
	show("Policies:   the shipped ones, and " + d.policyDir)
	return nil
}

func (d *demo) logPath() string { return filepath.Join(d.cp.Dir, "policy-scheduler.log") }

// editPolicy changes the copy of the policy and prints it as a diff.
func (d *demo) editPolicy() error {
	path := filepath.Join(d.policyDir, policyFile)
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text := string(content)
	if !strings.Contains(text, beforeEdit) {
		return fmt.Errorf("edit %s: it does not contain %s", policyFile, beforeEdit)
	}
	show(path + "\n")
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		if strings.Contains(line, beforeEdit) {
			show("- " + line)
			show("+ " + strings.ReplaceAll(line, beforeEdit, afterEdit))
		} else {
			show("  " + line)
		}
	}
	return os.WriteFile(path, []byte(strings.ReplaceAll(text, beforeEdit, afterEdit)), 0o600)
}

func (d *demo) showHowToExplore() {
	heading("The cluster stays up until Ctrl-C. In another terminal:")
	show("export KUBECONFIG=" + d.cp.Kubeconfig)
	show("kubectl get pods -o wide")
	show("kubectl get events")
	show("$EDITOR " + filepath.Join(d.policyDir, policyFile))
	show("tail -f " + d.logPath())
	show("\nThere are no kubelets or controllers: new pods stay Pending, and a new")
	show("Deployment gets no pods. Create pods with schedulerName: policy-scheduler.")
}
