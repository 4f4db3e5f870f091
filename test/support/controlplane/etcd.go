package controlplane

import "syscall"

// PauseEtcd freezes etcd, as a stalled disk would, until ResumeEtcd. Requests that need it hang meanwhile.
func (cp *ControlPlane) PauseEtcd() error { return cp.etcd.Signal(syscall.SIGSTOP) }

// ResumeEtcd lets a paused etcd go on.
func (cp *ControlPlane) ResumeEtcd() error { return cp.etcd.Signal(syscall.SIGCONT) }
