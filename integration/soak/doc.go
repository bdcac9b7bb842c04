// Package soak holds the long test behind "make soak": three proxies under load
// are upgraded from the released version, and go on while their rules are edited every
// second, etcd and Redis are killed in turn, and Redis is flushed.
package soak
