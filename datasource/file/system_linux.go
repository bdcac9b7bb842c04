package file

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// writersOf asks for a read lease and gives it straight back. Linux refuses one
// while the file is open for writing, and to anyone but the file's owner and root.
func writersOf(f *os.File) (found writers) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if _, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK); err == nil {
				_, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK)
				found = noWriters
			} else if errors.Is(err, unix.EAGAIN) && !onNetwork(int(fd)) {
				found = someWriters
			}
		})
	}
	return found
}

// onNetwork reports whether the file is on NFS or SMB, which refuse a lease in
// the same way whenever the server has not delegated the file.
func onNetwork(fd int) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return true
	}
	kind := uint32(fs.Type)
	return kind == unix.NFS_SUPER_MAGIC || kind == unix.CIFS_SUPER_MAGIC || kind == unix.SMB2_SUPER_MAGIC
}

// mountState reports whether the file at path is mounted by itself, and whether
// it has since been replaced or removed in the directory that it came from.
func mountState(path string) (mounted, replaced bool) {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_NLINK, &stat) != nil {
		return false, false
	}
	mounted = stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	return mounted, mounted && stat.Nlink == 0
}
