package nacos

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"

	"github.com/nacos-group/nacos-sdk-go/v2/clients/config_client"
	"github.com/nacos-group/nacos-sdk-go/v2/clients/nacos_client"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/common/logger"
	"github.com/nacos-group/nacos-sdk-go/v2/common/nacos_server"
	"go.uber.org/zap"
)

// nowhere is the SDK's cache and log directory. It always writes snapshots, and
// lets a file there override the server; this leaves it no place for either.
const nowhere = os.DevNull

// newSDKClient makes a client that touches no file, and leaves the program's own
// use of the SDK as it was.
func newSDKClient(config constant.ClientConfig, servers []constant.ServerConfig, agent *login) (*config_client.ConfigClient, error) {
	config.CacheDir, config.DisableUseSnapShot = nowhere, true
	config.LogDir, config.LogLevel = nowhere, "error"
	base := new(nacos_client.NacosClient)
	if err := errors.Join(base.SetClientConfig(config), base.SetServerConfig(servers), base.SetHttpAgent(agent)); err != nil {
		return nil, err
	}
	// The constructor replaces the logger, then logs in, which may take seconds.
	restore := keepLogger()
	defer restore()
	agent.onAsk = restore
	return config_client.NewConfigClient(base)
}

// serversOf returns the part of the SDK that holds its hosts and credentials, or
// nil. Its type is exported, but the client's fields that lead to it are not.
func serversOf(sdk *config_client.ConfigClient) *nacos_server.NacosServer {
	proxy := reflect.ValueOf(sdk).Elem().FieldByName("configProxy")
	if proxy.Kind() != reflect.Interface || proxy.IsNil() || proxy.Elem().Type() != reflect.TypeFor[*config_client.ConfigProxy]() {
		return nil
	}
	servers := proxy.Elem().Elem().FieldByName("nacosServer")
	if !servers.IsValid() || servers.Type() != reflect.TypeFor[*nacos_server.NacosServer]() {
		return nil
	}
	return (*nacos_server.NacosServer)(servers.UnsafePointer())
}

// The SDK has one logger for the process, which each new client replaces.
var (
	loggerSwap    sync.Mutex
	defaultLogger = logger.GetLogger() // prints everything, tokens included
)

// keepLogger returns a function that puts back the program's logger or, if it
// has set none, a silent one.
func keepLogger() (restore func()) {
	loggerSwap.Lock()
	kept := logger.GetLogger()
	if kept == defaultLogger {
		kept = zap.NewNop().Sugar()
	}
	if _, wrapped := kept.(withoutSnapshotErrors); !wrapped {
		kept = withoutSnapshotErrors{kept}
	}
	return sync.OnceFunc(func() {
		logger.SetLogger(kept)
		loggerSwap.Unlock()
	})
}

// withoutSnapshotErrors drops the SDK's complaints that it can't write to nowhere.
type withoutSnapshotErrors struct{ logger.Logger }

func (l withoutSnapshotErrors) Error(args ...any) {
	if !strings.Contains(fmt.Sprint(args...), nowhere) {
		l.Logger.Error(args...)
	}
}
