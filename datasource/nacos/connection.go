package nacos

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"strconv"
	"sync"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/clients/config_client"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/common/nacos_server"
	"github.com/nacos-group/nacos-sdk-go/v2/common/remote/rpc"
	"github.com/nacos-group/nacos-sdk-go/v2/common/remote/rpc/rpc_request"
	"github.com/nacos-group/nacos-sdk-go/v2/common/remote/rpc/rpc_response"
	"github.com/nacos-group/nacos-sdk-go/v2/common/security"
	"github.com/nacos-group/nacos-sdk-go/v2/util"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/internal/pause"
)

const (
	// listenerSettles is the time given to the SDK's listener to finish its round.
	// Closed in mid-round, the SDK leaves a goroutine blocked for good.
	listenerSettles = 100 * time.Millisecond

	callbackGap   = 500 * time.Millisecond
	reconnectWait = 1500 * time.Millisecond
	pollPause     = 10 * time.Millisecond
)

var (
	errReconnected = errors.New("the connection to Nacos broke")
	errNoEvents    = errors.New("this version of the Nacos SDK hides its reconnections; " +
		"the config is polled, and deleting it will not clear its rules")
	errNoInternals = errors.New("this version of the Nacos SDK hides its connection, which writing and history need")
)

// A connection is a started SDK client, and the watchers that share its one
// listener for each config.
type connection struct {
	sdk     *config_client.ConfigClient
	config  constant.ClientConfig
	rpc     *rpc.RpcClient            // nil if it could not be found
	servers *nacos_server.NacosServer // the SDK's hosts and credentials; nil if not found

	mu        sync.Mutex
	listeners map[key]*listener // a key stays for as long as the SDK listens to it
}

// A listener passes on the SDK's callbacks for one config.
type listener struct {
	watchers map[*watcher]bool
	revision string // of the latest callback
	calledAt time.Time
}

type watcher struct {
	changed func(driver.Change)
	broke   context.CancelCauseFunc
}

// attach starts sdk and subscribes to the events of its gRPC connection.
//
// The config client reconnects in silence, which would make a server rebuilt
// empty look like a deletion. Its connection can be had from the SDK's table,
// under a name made of an ID that the client does not export.
func attach(sdk *config_client.ConfigClient) *connection {
	c := &connection{sdk: sdk, servers: serversOf(sdk), listeners: map[key]*listener{}}
	c.config, _ = sdk.GetClientConfig() // fails only for a client without settings
	id := reflect.ValueOf(sdk).Elem().FieldByName("uid")
	if id.Kind() != reflect.String {
		return c
	}
	// The first request fills the table. A new data ID is sure to get past the
	// SDK's throttle and failover files; the answer does not matter.
	_, _ = sdk.GetConfig(vo.ConfigParam{DataId: "sluice-connect-" + id.String()})
	found, err := rpc.CreateClient(context.Background(), "config-0-"+id.String(), rpc.GRPC, nil, nil, nil, nil)
	if err == nil && !found.GetRpcClient().IsInitialized() { // or else it was made just now
		c.rpc = found.GetRpcClient()
		c.rpc.RegisterConnectionListener(c)
	}
	return c
}

// request sends a request with the SDK's credentials, as the SDK's own calls do.
func (c *connection) request(request rpc_request.IRequest) (rpc_response.IResponse, error) {
	headers, now := request.GetHeaders(), strconv.FormatInt(time.Now().UnixMilli(), 10)
	c.servers.InjectSecurityInfo(headers, security.BuildConfigResourceByRequest(request))
	headers[constant.CLIENT_APPNAME_HEADER] = c.config.AppName
	headers[constant.CLIENT_REQUEST_TS_HEADER] = now
	headers[constant.CLIENT_REQUEST_TOKEN_HEADER] = util.Md5(now + c.config.AppKey)
	headers[constant.CHARSET_KEY] = "utf-8"
	return c.rpc.Request(request, requestTimeout.Milliseconds())
}

func (c *connection) down() bool { return c.rpc != nil && !c.rpc.IsRunning() }

// awaitUp gives the SDK a moment to reconnect. It drops a new connection that a
// busy server is slow to register, which should not fail a start or a write.
func (c *connection) awaitUp(ctx context.Context) error {
	for until := time.Now().Add(reconnectWait); c.down(); {
		if time.Now().After(until) || !pause.For(ctx, pollPause) {
			return cmp.Or(ctx.Err(), errDisconnected)
		}
	}
	return nil
}

func (c *connection) watch(ctx context.Context, k key, changed func(driver.Change)) error {
	if c.rpc == nil {
		return errNoEvents
	}
	ctx, broke := context.WithCancelCause(ctx)
	defer broke(nil)
	w := &watcher{changed: changed, broke: broke}
	if err := c.add(k, w); err != nil {
		return err
	}
	defer c.remove(k, w)
	changed(driver.Change{})
	<-ctx.Done()
	return context.Cause(ctx)
}

func (c *connection) add(k key, w *watcher) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listeners[k] == nil {
		param := k.param()
		param.OnChange = func(_, _, _, content string) { c.notify(k, content) }
		if err := c.sdk.ListenConfig(param); err != nil {
			return err
		}
		c.listeners[k] = &listener{watchers: map[*watcher]bool{}}
		// This has the SDK tell the server now, and not on its five-second timer.
		config_client.NewConfigConnectionEventListener(c.sdk, "0").OnConnected()
	}
	c.listeners[k].watchers[w] = true
	return nil
}

func (c *connection) remove(k key, w *watcher) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.listeners[k].watchers, w)
}

func (c *connection) notify(k key, content string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.listeners[k]
	change := l.next(content, time.Now())
	for w := range l.watchers {
		w.changed(change)
	}
}

// next turns a callback into a change. Each callback has a goroutine of its own,
// so one that comes close behind another may be the older, and is only a hint.
func (l *listener) next(content string, now time.Time) driver.Change {
	replaced, alone := l.revision, now.Sub(l.calledAt) > callbackGap
	l.revision, l.calledAt = util.Md5(content), now
	if !alone || content == "" || replaced == driver.Absent {
		return driver.Change{}
	}
	return driver.Change{Document: driver.Document{Data: []byte(content), Revision: l.revision}, Replaced: replaced}
}

// OnConnected is called by the SDK when it can send requests again.
func (c *connection) OnConnected() { c.each(func(w *watcher) { w.changed(driver.Change{}) }) }

// OnDisConnect is called by the SDK before it puts a new connection to use.
func (c *connection) OnDisConnect() { c.each(func(w *watcher) { w.broke(errReconnected) }) }

func (c *connection) each(do func(*watcher)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.listeners {
		for w := range l.watchers {
			do(w)
		}
	}
}

func (c *connection) close() {
	c.mu.Lock()
	listening := len(c.listeners) > 0
	for k := range c.listeners {
		_ = c.sdk.CancelListenConfig(k.param()) // fails only for a client without settings
	}
	c.mu.Unlock()
	if listening {
		time.Sleep(listenerSettles)
	}
	if !c.down() {
		c.sdk.CloseClient()
		return
	}
	// An attempt to connect that is under way would undo the shutdown if it
	// succeeded, so the client is closed for good once that has timed out.
	c.rpc.Shutdown()
	time.AfterFunc(requestTimeout+time.Second, c.sdk.CloseClient)
}
