// Package soak holds the long test behind "make soak": three proxies under load
// while rules change every second and etcd and Redis are killed in turn.
package soak
