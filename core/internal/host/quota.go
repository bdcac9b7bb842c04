package host

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// cpuQuota returns the cores that the process's control groups allow it, or 0
// for no quota. GOMAXPROCS will not do: it is rounded up and never below two,
// so a container with half a core would never look busy.
func cpuQuota(root fs.FS) (cores float64) {
	for line := range strings.Lines(read(root, "proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		mount, files := "sys/fs/cgroup", []string{"cpu.max"}
		if slices.Contains(strings.Split(fields[1], ","), "cpu") {
			mount, files = "sys/fs/cgroup/cpu", []string{"cpu.cfs_quota_us", "cpu.cfs_period_us"}
		} else if fields[1] != "" {
			continue
		}
		// Every ancestor's quota binds too.
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			var text string
			for _, file := range files {
				text += read(root, path.Join(mount, group, file)) + " "
			}
			var quota, period float64
			if _, err := fmt.Sscan(text, &quota, &period); err == nil && quota > 0 && (cores == 0 || quota/period < cores) {
				cores = quota / period
			}
			if group == "/" {
				break
			}
		}
	}
	return cores
}

// read returns a file's text, or none if there is no such file.
func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}
