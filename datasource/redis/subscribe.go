package redis

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/datasource/internal/feed"
)

// pingAfter is how long a subscription may be silent before it is tested.
const pingAfter = 30 * time.Second

// A connection is a client and one subscription to the channels of all its keys.
type connection struct {
	client    goredis.UniversalClient
	messages  *feed.Feed[message]
	noScripts atomic.Bool // the server has refused to run the read script

	mu       sync.Mutex
	channels []string
}

// A message is what was published on a channel. The zero value says that the
// subscription is in place.
type message struct {
	channel string
	noRules bool // the payload is "[]"
}

func newConnection(client goredis.UniversalClient) *connection {
	c := &connection{client: client}
	c.messages = feed.New(c.subscribe)
	return c
}

func (c *connection) addChannel(channel string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.channels, channel) {
		c.channels = append(c.channels, channel)
		c.messages.Break(errors.New("a channel was added"))
	}
}

// subscribe publishes the messages of all channels. It returns at the first error,
// where go-redis would subscribe again and hide that messages were lost.
func (c *connection) subscribe(ctx context.Context, publish func(message)) error {
	c.mu.Lock()
	channels := slices.Clone(c.channels)
	c.mu.Unlock()

	subscription := c.client.Subscribe(ctx)
	defer subscription.Close()
	// A receive does not notice a cancelled context.
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
	if err := subscription.Subscribe(ctx, channels...); err != nil {
		return explain(err)
	}
	for pinged := false; ; {
		received, err := subscription.ReceiveTimeout(ctx, pingAfter)
		timeout, _ := errors.AsType[net.Error](err)
		if pinged = timeout != nil && timeout.Timeout() && !pinged; pinged {
			err = subscription.Ping(ctx)
		}
		if err != nil {
			return explain(err)
		}
		switch received := received.(type) {
		case *goredis.Subscription:
			if received.Count == len(channels) {
				publish(message{})
			}
		case *goredis.Message:
			publish(message{channel: received.Channel, noRules: received.Payload == noRules})
		}
	}
}
