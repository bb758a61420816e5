//go:build !unix

package rig

// Freeze does nothing where there is no SIGSTOP.
func (p *Process) Freeze() (thaw func()) { return func() {} }
