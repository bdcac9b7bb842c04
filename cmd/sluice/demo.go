package main

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/internal/demo"
)

func newDemoCommand() *cobra.Command {
	var (
		shared   serviceFlags
		rate     int
		duration time.Duration
	)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See a rule govern live traffic, with nothing installed",
		Long: `See a rule govern live traffic, with nothing installed.

The demo starts a guarded service, calls its path /sayHi, and prints how many
requests passed each second. It keeps its rule in a temporary file, changes it
once, and leaves it to you to edit. With --rules it follows that source instead,
and never writes to it.`,
		Example: `  sluice demo
  sluice demo overload
  sluice demo --rules nacos://127.0.0.1:8848/demo-flow-rules
  sluice demo --redis redis://127.0.0.1:6379 --namespace demo   # start two`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if rate < 1 || rate > demo.MaxRate || duration < 0 {
				return usageError{fmt.Errorf("--rate must be from 1 to %d, and --duration not negative", demo.MaxRate)}
			}
			config := demo.Config{
				Rate: rate, Seconds: int(math.Ceil(duration.Seconds())), Out: cmd.OutOrStdout(),
				EachSecond: func(int) error { return nil },
			}
			shared.fillFromEnv()
			if len(shared.rules) == 0 {
				file, err := demo.NewRuleFile(shared.redis != "", config.Out)
				if err != nil {
					return err
				}
				defer file.Close()
				shared.rules, config.EachSecond = []string{file.Path}, file.Step
				shared.binding = []datasource.Option{datasource.WithoutCopy()} // no later run has this path
			} else {
				fmt.Fprintf(config.Out, "Publish a rule such as\n  %s", demo.Rule(5, shared.redis != ""))
			}

			// The figures already show the blocks, which the engine would log as well.
			warnings := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
			s, err := shared.start(cmd.Context(), newLogger(cmd), core.WithLogger(warnings))
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, s.Close()) }()
			if s.AdminURL() != "" {
				fmt.Fprintln(config.Out, "The live page is at", s.AdminURL())
			}
			config.Engine = s.Engine()
			return demo.Run(cmd.Context(), config)
		},
	}
	cmd.Flags().IntVar(&rate, "rate", 20, "requests to send each second")
	cmd.Flags().DurationVar(&duration, "duration", 0, "stop after this long, instead of at Ctrl-C")
	shared.admin.address = "127.0.0.1:0"
	shared.register(cmd)
	cmd.AddCommand(newOverloadDemoCommand())
	return cmd
}

func newOverloadDemoCommand() *cobra.Command {
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "overload",
		Short: "See an adaptive limit rescue a service at three times its capacity",
		Long: `See an adaptive limit rescue a service at three times its capacity.

The service runs without a rule for a third of the time, and then with one. A
line each second shows how many calls were answered, and the limit in force.`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if duration <= 0 {
				return usageError{errors.New("--duration must be above 0")}
			}
			engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler))) // the figures show the refusals
			defer engine.Close()
			return demo.Overload(cmd.Context(), engine, int(math.Ceil(duration.Seconds()/3)), cmd.OutOrStdout())
		},
	}
	cmd.Flags().DurationVar(&duration, "duration", 18*time.Second, "how long to run")
	return cmd
}
