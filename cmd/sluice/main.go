// Sluice checks, publishes and enforces Sentinel-style traffic rules.
// Run "sluice help" for its commands.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/endpoint/redisclient"
)

// Exit codes.
const (
	exitOK      = 0
	exitFailure = 1 // bad rules or a failed operation
	exitUsage   = 2 // a wrong call
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	redisclient.LogTo(slog.Default())
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// credentialsHelp ends the help of each command that can reach a store.
const credentialsHelp = `

Credentials come from a URL's USER:PASSWORD@, or else from the environment, which
keeps them out of the process list:
  Nacos       NACOS_USERNAME, NACOS_PASSWORD
  etcd        ETCDCTL_USER, ETCDCTL_PASSWORD, ETCDCTL_CERT, ETCDCTL_KEY
  Consul      CONSUL_HTTP_TOKEN, CONSUL_HTTP_TOKEN_FILE, CONSUL_HTTP_AUTH
  Redis       REDISCLI_AUTH
  Apollo      APOLLO_ACCESS_KEY_SECRET
  Kubernetes  the pod's service account`

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "sluice",
		Short:         "Rate limits and circuit breakers, governed from a config center",
		Long:          "Rate limits and circuit breakers, governed from a config center." + credentialsHelp,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("sluice {{.Version}}\n")
	for _, cmd := range commands() {
		if strings.Contains(cmd.Use, "SOURCE") || cmd.Flag("rules") != nil {
			cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + credentialsHelp
		}
		root.AddCommand(cmd)
	}
	return root
}

// run executes one command line and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Whatever fails before a command's own work begins is a usage error.
	began := false
	for _, cmd := range root.Commands() {
		work := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			began = true
			return work(cmd, args)
		}
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(stderr, "sluice:", withoutSecrets(err.Error(), args))
	}
	if _, wrong := errors.AsType[usageError](err); wrong || !began {
		if cmd != root {
			fmt.Fprintln(stderr, "Usage:", cmd.UseLine())
		}
		fmt.Fprintf(stderr, "Run '%s --help' for more.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

// credentials matches an argument from where its secrets begin, in a mistyped URL too.
var credentials = regexp.MustCompile(`(?is):.*@.*|(?:token|password|secret)=.*`)

// withoutSecrets hides the arguments' credentials in a message. A URL that is typed in the
// wrong place is quoted whole in the usage error, password included.
func withoutSecrets(message string, args []string) string {
	for _, arg := range args {
		if secret := credentials.FindString(arg); secret != "" {
			quoted := strconv.Quote(secret)
			message = strings.NewReplacer(secret, "…", quoted[1:len(quoted)-1], "…").Replace(message)
		}
	}
	return message
}

// usageError marks an error in the command line itself, which gives exit code 2.
type usageError struct{ error }

// errReported fails a command that has already said why.
var errReported = errors.New("failed")

// newLogger returns the logger of a command, which writes to its standard error.
func newLogger(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}
