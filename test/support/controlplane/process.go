package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const logTailBytes = 2000

// Process is a child whose standard output and error go to one log file. On
// Linux it dies with its parent. Its methods are safe for concurrent use.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// StartProcess runs a program, replacing the file at logPath with its output.
func StartProcess(logPath, program string, args ...string) (*Process, error) {
	return StartCommand(logPath, exec.Command(program, args...))
}

// StartCommand is StartProcess for a command with its own environment or
// working directory. The Process takes ownership of cmd.
func StartCommand(logPath string, cmd *exec.Cmd) (*Process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	p := &Process{cmd: cmd, logPath: logPath, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the outcome stays in cmd.ProcessState
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns the output so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return fmt.Sprintf("(no log: %v)", err)
	}
	return string(text)
}

// Alive returns nil while the process runs, and then an error with the end of its log.
func (p *Process) Alive() error {
	select {
	case <-p.exited:
		log := strings.TrimSpace(p.Log())
		return fmt.Errorf("%s ended (%s): %s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, log[max(0, len(log)-logTailBytes):])
	default:
		return nil
	}
}

// Wait blocks until the process ends and returns its exit code, which is -1
// if a signal killed it.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("wait for %s to end: %w", filepath.Base(p.cmd.Path), ctx.Err())
	}
}

// Signal sends sig to the process.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Terminate sends SIGTERM and then waits, as Wait does.
func (p *Process) Terminate(ctx context.Context) (int, error) {
	_ = p.Signal(syscall.SIGTERM) // fails only if the process has ended, which Wait reports
	return p.Wait(ctx)
}

// Kill sends SIGKILL and waits for the process to end. It does nothing to a nil or ended Process.
func (p *Process) Kill() {
	if p != nil {
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}

// Eventually calls check until it returns nil. It gives up with check's last
// error after limit or when ctx ends, and at once if a needed process ends.
func Eventually(ctx context.Context, limit time.Duration, check func(context.Context) error, needed ...*Process) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 100*time.Millisecond) {
		err := check(ctx)
		for _, p := range needed {
			if ended := p.Alive(); ended != nil {
				return ended
			}
		}
		if err == nil {
			return nil
		}
		// A check that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", last, ctx.Err())
		case <-time.After(pause):
		}
	}
}
