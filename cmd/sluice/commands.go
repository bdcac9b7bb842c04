package main

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{
		// Try.
		newDemoCommand(),
		newReplayCommand(),

		// Inspect.

		// Publish.
		newPushCommand(),
		newPullCommand(),
		newDiffCommand(),
		newWatchCommand(),

		// Guard.
		newProxyCommand(),

		// Share.

		// Observe.
		newStatusCommand(),
	}
}
