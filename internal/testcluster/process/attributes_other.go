//go:build !linux

package process

import "syscall"

// attributes leaves the child in its parent's process group: with no parent-death signal here,
// Ctrl-C at least reaches it.
func attributes() *syscall.SysProcAttr { return nil }
