//go:build containers

package testserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

// pull fetches the image unless Docker has it.
func (i image) pull() (installation, error) {
	err := withDocker(func(ctx context.Context, docker *testcontainers.DockerProvider) error {
		if _, err := docker.Client().ImageInspect(ctx, i.name); err == nil {
			return nil
		}
		return docker.PullImage(ctx, i.name)
	})
	return installation{launch: i.launch, version: "in a container of " + i.name}, err
}

// launch gives the container the same command line, files and loopback addresses
// as a local process, so the rest of the package need not tell them apart.
func (i image) launch(s *Server) (process, error) {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	bindings := network.PortMap{}
	var exposed []string
	for _, port := range s.published {
		inside := network.MustParsePort(fmt.Sprint(port, "/tcp"))
		exposed = append(exposed, inside.String())
		bindings[inside] = []network.PortBinding{{HostIP: netip.MustParseAddr(loopback), HostPort: strconv.Itoa(port)}}
	}
	c, err := testcontainers.Run(ctx, i.name,
		testcontainers.WithEntrypoint(i.command...),
		testcontainers.WithCmd(s.args...),
		testcontainers.WithExposedPorts(exposed...),
		testcontainers.WithConfigModifier(func(config *container.Config) {
			config.User, config.WorkingDir = fmt.Sprint(os.Getuid(), ":", os.Getgid()), s.dir
		}),
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			testDir := filepath.Dir(s.dir) // also holds the certificates
			host.Binds, host.PortBindings = []string{testDir + ":" + testDir}, bindings
			if len(bindings) == 0 {
				host.NetworkMode = network.NetworkHost
			}
		}))
	if err != nil {
		return nil, errors.Join(err, testcontainers.TerminateContainer(c))
	}
	return &containerProcess{c, s.logFile()}, nil
}

type containerProcess struct {
	*testcontainers.DockerContainer
	logFile string
}

func (c *containerProcess) stop(graceful bool) error {
	grace := time.Duration(0)
	if graceful {
		grace = stopGrace
	}
	return testcontainers.TerminateContainer(c.DockerContainer, testcontainers.StopTimeout(grace))
}

func (c *containerProcess) freeze() error { return c.signal("SIGSTOP") }

func (c *containerProcess) thaw() error { return c.signal("SIGCONT") }

func (c *containerProcess) signal(name string) error {
	return withDocker(func(ctx context.Context, docker *testcontainers.DockerProvider) error {
		_, err := docker.Client().ContainerKill(ctx, c.GetContainerID(), client.ContainerKillOptions{Signal: name})
		return err
	})
}

// exited also saves the output of a container that has ended, for the failure message.
func (c *containerProcess) exited() bool {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	if state, err := c.State(ctx); err != nil || state.Running {
		return false
	}
	if logs, err := c.Logs(ctx); err == nil {
		defer logs.Close()
		output, _ := io.ReadAll(logs)
		_ = os.WriteFile(c.logFile, output, 0o600)
	}
	return true
}

func withDocker(do func(context.Context, *testcontainers.DockerProvider) error) error {
	docker, err := testcontainers.NewDockerProvider()
	if err != nil {
		return err
	}
	defer docker.Close()
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	return do(ctx, docker)
}
