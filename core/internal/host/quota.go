package host

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// A quota is the CPU limit of a control group, and what the whole group has used.
type quota struct {
	cores   float64
	seconds float64 // of CPU time so far; negative if the kernel does not say
}

// cpuQuotas returns the quotas that bind this process, by control group.
// GOMAXPROCS will not do: it is rounded up and never below two, so a container
// with half a core would never look busy.
func cpuQuotas(root fs.FS) map[string]quota {
	quotas := make(map[string]quota)
	for line := range strings.Lines(read(root, "proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		readQuota := readQuotaV2
		if slices.Contains(strings.Split(fields[1], ","), "cpu") {
			readQuota = readQuotaV1
		} else if fields[1] != "" {
			continue
		}
		// Every ancestor's quota binds too.
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			if q := readQuota(root, group); q.cores > 0 {
				quotas[group] = q
			}
			if group == "/" {
				break
			}
		}
	}
	return quotas
}

func readQuotaV2(root fs.FS, group string) quota {
	dir := path.Join("sys/fs/cgroup", group)
	_, used, _ := strings.Cut(read(root, dir+"/cpu.stat"), "usage_usec")
	return parseQuota(read(root, dir+"/cpu.max"), used, time.Microsecond)
}

func readQuotaV1(root fs.FS, group string) quota {
	dir := path.Join("sys/fs/cgroup/cpu", group)
	limit := read(root, dir+"/cpu.cfs_quota_us") + " " + read(root, dir+"/cpu.cfs_period_us")
	return parseQuota(limit, read(root, path.Join("sys/fs/cgroup/cpuacct", group, "cpuacct.usage")), time.Nanosecond)
}

// parseQuota reads a limit such as "50000 100000", and the time used in some unit.
func parseQuota(limit, used string, unit time.Duration) quota {
	var allowed, period, units float64
	if _, err := fmt.Sscan(limit, &allowed, &period); err != nil {
		return quota{}
	}
	if _, err := fmt.Sscan(used, &units); err != nil {
		return quota{allowed / period, -1}
	}
	return quota{allowed / period, units * unit.Seconds()}
}

// read returns a file's text, or none if there is no such file.
func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}
