// Command cluster runs an empty control plane until it is interrupted. Run it with `make cluster`.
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

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

func main() {
	bin := flag.String("bin", "bin", "the folder with the scheduler's binary")
	flag.Parse()
	if err := run(*bin); err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func run(bin string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	bin, err := filepath.Abs(bin)
	if err != nil {
		return err
	}
	kubectl, err := controlplane.FindBinary("kubectl")
	if err != nil {
		return err
	}
	cp, err := controlplane.Start(ctx)
	if err != nil {
		return err
	}
	defer cp.Stop()
	fmt.Printf("The control plane runs until Ctrl-C. In another terminal:\n\nexport KUBECONFIG=%s\nexport PATH=%s:\"$PATH\"\n",
		quote(cp.Kubeconfig), quote(bin+":"+filepath.Dir(kubectl)))
	<-ctx.Done()
	return nil
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
