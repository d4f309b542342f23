package command

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

// onDisposableThread starts work on a thread that ends with it.
//
// Go runs no code of ours between fork and exec. But privileges belong to
// threads, and a child takes those of the thread that forked it; so one thread
// gives them up for good, and the runtime never uses it again.
func onDisposableThread(work func()) {
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread cannot end, and stands for the whole process in
			// /proc. While it is held, the next try gets another.
			onDisposableThread(work)
			runtime.UnlockOSThread()
			close(locked)
			return
		}
		close(locked)
		work()
	}()
	<-locked
}

// confineThread leaves the calling thread with the access to files that the
// command is to have, and with nothing that outlasts exec.
func confineThread(user *syscall.Credential, secretPaths []string) error {
	// Finding the secrets may take the privileges that are about to go.
	secrets, err := findSecrets(secretPaths, user == nil)
	if err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return refused("prctl", err)
	}
	// A command must not inherit a real-time class, and compete with jobs in it.
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && (attr.Priority > 0 || attr.Nice < 0) {
		if err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_NORMAL}, 0); err != nil {
			return refused("sched_setattr", err)
		}
	}
	if err := dropCapabilities(user != nil); err != nil {
		return err
	}
	uid := os.Geteuid()
	if user != nil {
		uid = int(user.Uid)
		if err := accessFilesAs(user); err != nil {
			return source.Blocked(fmt.Errorf("become user %d: %w", uid, err),
				"map that user and its group into strobed's user namespace, or run strobed as an ordinary user")
		}
	}
	if len(secretPaths) > 0 {
		// Secrets are in the daemon's memory too, which a process of the same
		// user could otherwise read through this thread.
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
			return refused("prctl", err)
		}
	}
	return hideSecrets(secrets, uid)
}

// dropCapabilities empties every set, except for what root needs to change the
// child's user, which then loses them, and to kill it afterwards.
func dropCapabilities(changesUser bool) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held, kept [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return refused("capget", err)
	}
	if changesUser {
		const needed = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID | 1<<unix.CAP_KILL
		if held[0].Effective&needed != needed {
			return source.Blocked(errors.New("strobed is root, but may not run commands as another user"),
				"grant CAP_SETUID, CAP_SETGID and CAP_KILL (systemd: add them to CapabilityBoundingSet=), or run strobed as an ordinary user")
		}
		kept[0] = unix.CapUserData{Effective: needed, Permitted: needed}
	}
	// Without CAP_SETPCAP the bounding set stays. Under no_new_privs it grants nothing.
	for capability := uintptr(0); held[0].Effective&(1<<unix.CAP_SETPCAP) != 0; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break
		} else if err != nil {
			return refused("prctl", err)
		}
	}
	// The ambient set empties along with the inheritable one.
	if err := unix.Capset(&header, &kept[0]); err != nil {
		return refused("capset", err)
	}
	return nil
}

// accessFilesAs changes only the IDs that files are checked against. With the
// real one changed too, that user could send signals to the daemon.
func accessFilesAs(user *syscall.Credential) error {
	// The wrappers in syscall would change every thread.
	if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, 0, 0, 0); errno != 0 {
		return os.NewSyscallError("setgroups", errno)
	}
	// These calls report no failure, only the previous ID.
	var uid, gid int
	for range 2 {
		gid, _ = unix.SetfsgidRetGid(int(user.Gid))
		uid, _ = unix.SetfsuidRetUid(int(user.Uid))
	}
	if uid != int(user.Uid) || gid != int(user.Gid) {
		return os.NewSyscallError("setfsuid", unix.EPERM)
	}
	return nil
}

func refused(call string, err error) error {
	return source.Blocked(fmt.Errorf("drop privileges: %s: %w", call, err),
		fmt.Sprintf("allow that system call (systemd: SystemCallFilter=%s)", call))
}
