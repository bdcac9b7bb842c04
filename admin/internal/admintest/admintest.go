// Package admintest forwards to internal/admintest, until its users import that.
package admintest

import "github.com/sluice/sluice/internal/admintest"

// The types of internal/admintest.
type (
	Process = admintest.Process
	File    = admintest.File
)

// The functions and values of internal/admintest.
var (
	Start        = admintest.Start
	Await        = admintest.Await
	HostileNames = admintest.HostileNames
)
