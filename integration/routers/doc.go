// Package routers tests sluicehttp under chi, gorilla/mux and go-zero. It is a
// module of its own, since go-zero would raise the store clients of the others.
package routers
