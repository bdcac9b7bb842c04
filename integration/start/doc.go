// Package start tests sluice.Start, and the examples of docs/start.md, on real servers.
package start
