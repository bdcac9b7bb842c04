// Package host samples the load, CPU and memory that adaptive rules react to.
package host

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/load"
	"github.com/shirou/gopsutil/v4/process"
)

const interval = time.Second

// Readings are one sample. A figure that is not known is negative.
type Readings struct {
	Load   float64
	CPU    float64
	Memory int64
}

// A Sampler takes readings once a second while it is switched on. The zero
// value is off. Only Read may be called concurrently.
type Sampler struct {
	latest     atomic.Pointer[Readings]
	stop, done chan struct{}
}

// Read returns the latest readings.
func (s *Sampler) Read() Readings {
	if latest := s.latest.Load(); latest != nil {
		return *latest
	}
	return Readings{-1, -1, -1}
}

// Switch starts or stops the sampling, and waits for a stop to finish.
func (s *Sampler) Switch(on bool, logger *slog.Logger) {
	switch {
	case on && s.stop == nil:
		s.stop, s.done = make(chan struct{}), make(chan struct{})
		go s.run(logger)
	case !on && s.stop != nil:
		close(s.stop)
		<-s.done
		s.stop = nil
		s.latest.Store(nil)
	}
}

func (s *Sampler) run(logger *slog.Logger) {
	defer close(s.done)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()

	self := &process.Process{Pid: int32(os.Getpid())}
	var before usage
	for warned := false; ; {
		now, cpuErr := readUsage(self)
		readings := Readings{Load: -1, CPU: now.shareSince(before), Memory: -1}
		before = now
		average, loadErr := load.Avg()
		if loadErr == nil {
			readings.Load = average.Load1
		}
		memory, memoryErr := self.MemoryInfo()
		if memoryErr == nil {
			readings.Memory = int64(memory.RSS)
		}
		s.latest.Store(&readings)

		if err := errors.Join(cpuErr, loadErr, memoryErr); err != nil && !warned {
			warned = true
			logger.Warn("cannot read the host, so rules on the missing figure refuse nothing", "err", err)
		}
		select {
		case <-s.stop:
			return
		case <-ticker.C:
		}
	}
}

// usage is seconds of CPU time up to an instant.
type usage struct {
	at                         time.Time
	process, hostIdle, hostAll float64
	quotas                     map[string]quota
}

func readUsage(self *process.Process) (usage, error) {
	own, ownErr := self.Times()
	all, allErr := cpu.Times(false)
	if err := cmp.Or(ownErr, allErr); err != nil || len(all) == 0 {
		return usage{}, err
	}
	t := all[0]
	idle := t.Idle + t.Iowait
	return usage{
		at:       time.Now(),
		process:  own.User + own.System,
		quotas:   cpuQuotas(os.DirFS("/")),
		hostIdle: idle,
		hostAll:  idle + t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal,
	}, nil
}

// shareSince returns how much of the fullest CPU quota was used, by all the
// processes that share it. With no quota, it is how much of the host was used.
func (u usage) shareSince(before usage) float64 {
	if before.at.IsZero() || u.at.IsZero() {
		return -1
	}
	elapsed, cores := u.at.Sub(before.at).Seconds(), float64(runtime.NumCPU())
	own := (u.process - before.process) / elapsed
	share := own / cores
	for group, q := range u.quotas {
		used := own
		if earlier, ok := before.quotas[group]; ok && earlier.seconds >= 0 {
			used = max(own, (q.seconds-earlier.seconds)/elapsed)
		}
		share = max(share, used/min(q.cores, cores))
	}
	if all := u.hostAll - before.hostAll; all > 0 && len(u.quotas) == 0 {
		share = max(share, 1-(u.hostIdle-before.hostIdle)/all)
	}
	return min(1, share)
}
