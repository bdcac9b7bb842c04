//go:build !linux

package file

import "os"

func writersOf(*os.File) writers { return writersUnknown }

func mountState(string) (mounted, replaced bool) { return false, false }
