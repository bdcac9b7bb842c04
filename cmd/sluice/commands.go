package main

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{
		// Try.
		newDemoCommand(),
		newReplayCommand(),

		// Inspect.
		newCheckCommand(),
		newFmtCommand(),

		// Publish.
		newPushCommand(),
		newPullCommand(),
		newDiffCommand(),
		newHistoryCommand(),
		newRollbackCommand(),
		newWatchCommand(),

		// Guard.
		newProxyCommand(),

		// Share.
		newTokenServerCommand(),
		newQuotaCommand(),
		newRateLimitServerCommand(),

		// Observe.
		newStatusCommand(),
		newConsoleCommand(),
		newVersionCommand(),
	}
}
