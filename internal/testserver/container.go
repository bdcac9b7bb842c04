package testserver

import (
	"errors"
	"time"
)

// Containers runs servers in their official images, in place of local binaries.
// The integration module sets it, so that this module needs no Docker client.
var Containers interface {
	// Pull fetches an image unless the engine has it.
	Pull(image string) error
	Run(Container) (Process, error)
}

// A Container describes a server to [Containers]. It has the same command line,
// files and loopback addresses as a local process, so the rest of the package
// need not tell them apart.
type Container struct {
	Image         string
	Command, Args []string
	Dir           string // the working directory, whose parent holds the certificates
	LogFile       string // for the output of a server that has exited
	Ports         []int  // to publish on loopback; with none it shares the host's network
}

// A Process is a running server.
type Process interface {
	// Stop asks the server to end, kills it after grace, and returns once it has ended.
	Stop(grace time.Duration) error
	Freeze() error
	Thaw() error
	Exited() bool
}

func (i image) pull() (installation, error) {
	if Containers == nil || i.name == "" {
		return installation{}, errors.ErrUnsupported
	}
	launch := func(s *Server) (Process, error) {
		return Containers.Run(Container{i.name, i.command, s.args, s.dir, s.logFile(), s.published})
	}
	return installation{launch: launch, version: "in a container of " + i.name}, Containers.Pull(i.name)
}
