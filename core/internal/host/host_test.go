package host

import (
	"log/slog"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

func TestCPUQuota(t *testing.T) {
	for want, files := range map[float64][]string{
		0:   {"0::/\n", "cpu.max", "max 100000\n"},
		0.5: {"0::/\n", "cpu.max", "50000 100000\n"},
		2:   {"0::/a/b\n", "a/b/cpu.max", "400000 100000\n", "a/cpu.max", "200000 100000\n"},
		1.5: {"5:memory:/x\n4:cpu,cpuacct:/docker/x\n", "cpu/cpu.cfs_quota_us", "150000\n", "cpu/cpu.cfs_period_us", "100000\n"},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(files[0])}}
		for i := 1; i < len(files); i += 2 {
			root["sys/fs/cgroup/"+files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
		}
		if got := cpuQuota(root); got != want {
			t.Errorf("%q: got %v, want %v", files, got, want)
		}
	}
}

func TestShareIsOfTheQuota(t *testing.T) {
	before := usage{at: time.Unix(1, 0)}
	after := usage{at: time.Unix(2, 0), process: 0.25, hostIdle: 1, hostAll: 4}
	for quota, want := range map[float64]float64{0.5: 0.5, 0.125: 1, 0: 0.75} {
		if got := after.shareSince(before, quota); got != want {
			t.Errorf("quota %v: got %v, want %v", quota, got, want)
		}
	}
}

func TestSamplerReadsOnlyWhileOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Sampler
		s.Switch(true, slog.Default())
		time.Sleep(interval)
		synctest.Wait()
		if got := s.Read(); got.Load < 0 || got.CPU < 0 || got.CPU > 1 || got.Memory < 1<<20 {
			t.Errorf("on: %+v", got)
		}
		s.Switch(false, slog.Default())
		if got := s.Read(); got != (Readings{-1, -1, -1}) {
			t.Errorf("off: %+v", got)
		}
	})
}
