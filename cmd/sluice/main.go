// Sluice checks, publishes and enforces Sentinel-style traffic rules.
// Run "sluice help" for its commands.
package main

import (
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

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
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
	logging.Disable()            // go-redis would report each failed dial; the cluster reports the outage
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "sluice",
		Short:         "Rate limits and circuit breakers, governed from a config center",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(commands()...)
	return root
}

// run executes one command line and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Whatever fails before a command's own work begins is a wrong call.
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
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

// credentials matches an argument from where its secrets begin, in a mistyped URL too.
var credentials = regexp.MustCompile(`(?is):.*@.*|(?:token|password|secret)=.*`)

// withoutSecrets hides those in a message, which quotes an argument that stood
// where no URL belongs.
func withoutSecrets(message string, args []string) string {
	for _, arg := range args {
		if secret := credentials.FindString(arg); secret != "" {
			quoted := strconv.Quote(secret)
			message = strings.NewReplacer(secret, "…", quoted[1:len(quoted)-1], "…").Replace(message)
		}
	}
	return message
}

// usageError marks an error as a wrong call.
type usageError struct{ error }

// errReported fails a command that has already said why.
var errReported = errors.New("failed")

// newLogger returns the logger of a command, which writes to its standard error.
func newLogger(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}
