package process

import "syscall"

// attributes has the kernel kill the child when the parent dies. Its own process group keeps Ctrl-C
// from it, so that the parent decides the order of shutdown.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
