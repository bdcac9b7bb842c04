package host

import (
	"fmt"
	"log/slog"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

func TestCPUQuotas(t *testing.T) {
	for want, files := range map[string][]string{
		"map[]":           {"0::/\n", "cpu.max", "max 100000\n"},
		"map[/:{0.5 -1}]": {"0::/\n", "cpu.max", "50000 100000\n"},
		"map[/a:{2 8} /a/b:{4 -1}]": {
			"0::/a/b\n", "a/b/cpu.max", "400000 100000\n", "a/cpu.max", "200000 100000\n", "a/cpu.stat", "usage_usec 8000000\nuser_usec 1\n",
		},
		"map[/:{1.5 2}]": {
			"5:memory:/x\n4:cpu,cpuacct:/docker/x\n", "cpu/cpu.cfs_quota_us", "150000\n", "cpu/cpu.cfs_period_us", "100000\n",
			"cpuacct/cpuacct.usage", "2000000000\n", "cpu/docker/cpu.cfs_quota_us", "-1\n", "cpu/docker/cpu.cfs_period_us", "100000\n",
		},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(files[0])}}
		for i := 1; i < len(files); i += 2 {
			root["sys/fs/cgroup/"+files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
		}
		if got := fmt.Sprint(cpuQuotas(root)); got != want {
			t.Errorf("%q: got %v, want %v", files, got, want)
		}
	}
}

func TestShareIsOfTheFullestQuota(t *testing.T) {
	type quotas = map[string]quota
	for name, test := range map[string]struct {
		before, after quotas
		want          float64
	}{
		"no quota":            {nil, nil, 0.75},
		"usage unknown":       {quotas{"/": {0.5, -1}}, quotas{"/": {0.5, -1}}, 0.5},
		"over the quota":      {nil, quotas{"/": {0.125, 0}}, 1},
		"a busy neighbour":    {quotas{"/": {1, 10}}, quotas{"/": {1, 10.875}}, 0.875},
		"a full parent group": {quotas{"/": {1, 0}, "/a": {0.5, 0}}, quotas{"/": {1, 1}, "/a": {0.5, 0.25}}, 1},
	} {
		before := usage{at: time.Unix(1, 0), quotas: test.before}
		after := usage{at: time.Unix(2, 0), process: 0.25, hostIdle: 1, hostAll: 4, quotas: test.after}
		if got := after.shareSince(before); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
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
