// Package rig starts brokers on loopback, injects faults between them and a bridge, and keeps an
// independent ledger of what went in and came out. The tests and kanat-lab share it.
package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Process is a child process whose output goes to a file.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// StartProcess runs a command, appending its output to the log file.
func StartProcess(log string, command ...string) (*Process, error) {
	return StartProcessIn(nil, log, command...)
}

// StartProcessIn is [StartProcess] with more variables in the environment.
func StartProcessIn(environment []string, log string, command ...string) (*Process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	p := &Process{cmd: exec.CommandContext(context.Background(), command[0], command[1:]...), log: log, exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = out, out, append(os.Environ(), environment...)
	starting.RLock()
	defer starting.RUnlock()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // Stop reports the exit code
	}()
	return p, nil
}

// Pid is the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns all that the process has written.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.log) // a missing log reads as empty
	return string(text)
}

// Running reports whether the process has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// Stop sends SIGTERM, and fails unless the process exits with 0 within the limit.
func (p *Process) Stop(limit time.Duration) error {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(limit):
		p.Kill()
		return fmt.Errorf("%s was still running %s after SIGTERM", p.cmd.Path, limit)
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("%s ended with %s", p.cmd.Path, p.cmd.ProcessState)
	}
	return nil
}

// Until repeats a check until it passes, and returns its last error if the context ends first.
func Until(ctx context.Context, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(25 * time.Millisecond):
		}
	}
}
