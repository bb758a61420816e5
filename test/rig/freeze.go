//go:build unix

package rig

import "syscall"

// Freeze stops the process where it is, until the returned function is called.
func (p *Process) Freeze() (thaw func()) {
	p.Signal(syscall.SIGSTOP)
	return func() { p.Signal(syscall.SIGCONT) }
}
