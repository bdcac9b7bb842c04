// Package dashboard links an engine to the stock Sentinel Dashboard. The process
// shows up among the Dashboard's machines, with live monitoring, its resource
// tree and its rules.
//
// The Dashboard calls back over plain HTTP and has no credentials to offer. So a
// link has a listener of its own, which is on loopback unless peers are listed,
// refuses browsers, and is read-only unless writes are switched on.
//
// A rule edited in the Dashboard is written to the config center, never straight
// into the engine: it reaches the whole fleet and survives a restart.
package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// Options adjust a link. The zero value, or nil, is a read-only link to a
// Dashboard on the same machine.
type Options struct {
	// Listen is where the Dashboard calls back: "ip:port", or an IP address alone
	// for the first free port from 8719 up. The default is 127.0.0.1.
	Listen string
	// Peers are the networks that may call. They are required, unless Listen is
	// on loopback.
	Peers []netip.Prefix
	// Advertise is the address that the Dashboard is told to call, for when NAT
	// lies between. The default is the listener's own.
	Advertise netip.AddrPort
	// Gateway has the Dashboard show its pages for gateway rules and API groups,
	// in place of those for flow, hot-parameter and authority rules.
	Gateway bool

	// Writes lets the Dashboard edit the kinds of rule that Sources names.
	Writes bool
	// Sources names, for each kind, the source that an edit is written to.
	Sources map[core.Kind]*datasource.Binding

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Link announces an engine to a Dashboard and answers its calls.
type Link struct {
	engine  *core.Engine
	options Options
	log     *slog.Logger
	addr    netip.AddrPort
	history history
	editors map[core.Kind]editor

	refusalLog rate.Sometimes // paces the log
	server     http.Server
	stop       context.CancelFunc
	running    sync.WaitGroup
}

// Connect shows engine as a machine of app in the Dashboard at address, which is
// "host:port" or a URL. It does not wait for the Dashboard, which may be down.
func Connect(engine *core.Engine, address, app string, options *Options) (*Link, error) {
	l := &Link{
		engine: engine, options: *cmp.Or(options, new(Options)),
		editors: newEditors(), refusalLog: rate.Sometimes{Interval: time.Second},
	}
	l.log = cmp.Or(l.options.Logger, slog.Default())
	if err := l.checkWrites(); err != nil {
		return nil, err
	}
	beat, err := newHeartbeat(address, app, l.options.Gateway, l.log)
	if err != nil {
		return nil, err
	}
	listener, err := listen(l.options.Listen, l.options.Peers)
	if err != nil {
		return nil, err
	}
	l.addr = addrPortOf(listener.Addr())

	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.server = http.Server{
		Handler:     http.HandlerFunc(l.serve),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(l.log.Handler(), slog.LevelWarn),
	}
	l.history.start(engine)
	l.running.Go(func() { _ = l.server.Serve(listener) })
	l.running.Go(func() { l.history.follow(ctx) })
	l.running.Go(func() { beat.keep(ctx, cmp.Or(l.options.Advertise, l.addr)) })
	return l, nil
}

func (l *Link) checkWrites() error {
	if l.options.Writes && len(l.options.Sources) == 0 {
		return errors.New("writes from the Dashboard need a source to go to: name one for each kind of rule")
	}
	for kind, source := range l.options.Sources {
		switch {
		case l.editors[kind] == nil:
			return fmt.Errorf("the Dashboard edits no rules of kind %q", kind)
		case source == nil || !source.Writable():
			return fmt.Errorf("the source named for %s rules cannot be written", kind)
		case source.Kind() != "" && source.Kind() != kind:
			return fmt.Errorf("%s is named for %s rules, but holds %s rules", source.Status().Source, kind, source.Kind())
		}
	}
	return nil
}

// Addr returns the address that the link listens on.
func (l *Link) Addr() netip.AddrPort { return l.addr }

// Close stops the heartbeat and the listener, and cuts off calls in progress.
// The protocol has no message for leaving: the Dashboard marks the machine lost after a minute.
func (l *Link) Close() error {
	l.stop()
	err := l.server.Close()
	l.running.Wait()
	return err
}
