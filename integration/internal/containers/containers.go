//go:build containers

package containers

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

	"github.com/sluice/sluice/internal/testserver"
)

const (
	startTimeout = 5 * time.Minute
	probeTimeout = 5 * time.Second
)

func init() { testserver.Containers = engine{} }

type engine struct{}

func (engine) Pull(image string) error {
	return withDocker(func(ctx context.Context, docker *testcontainers.DockerProvider) error {
		if _, err := docker.Client().ImageInspect(ctx, image); err == nil {
			return nil
		}
		return docker.PullImage(ctx, image)
	})
}

func (engine) Run(s testserver.Container) (testserver.Process, error) {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	bindings := network.PortMap{}
	var exposed []string
	for _, port := range s.Ports {
		inside := network.MustParsePort(fmt.Sprint(port, "/tcp"))
		exposed = append(exposed, inside.String())
		bindings[inside] = []network.PortBinding{{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: strconv.Itoa(port)}}
	}
	c, err := testcontainers.Run(ctx, s.Image,
		testcontainers.WithEntrypoint(s.Command...),
		testcontainers.WithCmd(s.Args...),
		testcontainers.WithExposedPorts(exposed...),
		testcontainers.WithConfigModifier(func(config *container.Config) {
			config.User, config.WorkingDir = fmt.Sprint(os.Getuid(), ":", os.Getgid()), s.Dir
		}),
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			testDir := filepath.Dir(s.Dir) // also holds the certificates
			host.Binds, host.PortBindings = []string{testDir + ":" + testDir}, bindings
			if len(bindings) == 0 {
				host.NetworkMode = network.NetworkHost
			}
		}))
	if err != nil {
		return nil, errors.Join(err, testcontainers.TerminateContainer(c))
	}
	return &containerProcess{c, s.LogFile}, nil
}

type containerProcess struct {
	*testcontainers.DockerContainer
	logFile string
}

func (c *containerProcess) Stop(grace time.Duration) error {
	return testcontainers.TerminateContainer(c.DockerContainer, testcontainers.StopTimeout(grace))
}

func (c *containerProcess) Freeze() error { return c.signal("SIGSTOP") }

func (c *containerProcess) Thaw() error { return c.signal("SIGCONT") }

func (c *containerProcess) signal(name string) error {
	return withDocker(func(ctx context.Context, docker *testcontainers.DockerProvider) error {
		_, err := docker.Client().ContainerKill(ctx, c.GetContainerID(), client.ContainerKillOptions{Signal: name})
		return err
	})
}

// Exited also saves the output of a container that has ended, for the failure message.
func (c *containerProcess) Exited() bool {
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
