// Package project has no code. Its tests keep the repository's own promises:
// which package may import which, and that the docs agree with the code.
package project
