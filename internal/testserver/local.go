package testserver

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"
)

// stopGrace is how long a server may take to shut down before it is killed.
const stopGrace = 20 * time.Second

// localLauncher runs command, followed by each server's own arguments.
func localLauncher(command []string) launcher {
	return func(s *Server) (Process, error) {
		output, err := os.OpenFile(s.logFile(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		if err != nil {
			return nil, err
		}
		defer output.Close()

		cmd := exec.Command(command[0], slices.Concat(command[1:], s.args)...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, output, output
		// ETCD_* and CONSUL_* variables meant for clients would configure the server.
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir}
		dieWithParent(cmd)
		if err := cmd.Start(); err != nil {
			return nil, err
		}
		p := &localProcess{Process: cmd.Process, done: make(chan struct{})}
		go func() {
			defer close(p.done)
			_ = cmd.Wait() // a killed server has no exit status worth reading
		}()
		return p, nil
	}
}

type localProcess struct {
	*os.Process
	done chan struct{}
}

func (p *localProcess) Stop(grace time.Duration) error {
	if grace > 0 && p.Signal(syscall.SIGTERM) == nil {
		select {
		case <-p.done:
		case <-time.After(grace):
		}
	}
	if err := p.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.done
	return nil
}

func (p *localProcess) Freeze() error { return (&ps.Process{Pid: int32(p.Pid)}).Suspend() }

func (p *localProcess) Thaw() error { return (&ps.Process{Pid: int32(p.Pid)}).Resume() }

func (p *localProcess) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}
