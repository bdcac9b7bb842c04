package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/admin/internal/remote"
)

const (
	// The Dashboard picks its features, and POST for writes, by this version.
	protocolVersion = "1.8.9-sluice"

	beatInterval   = 10 * time.Second
	beatTimeout    = 3 * time.Second
	longestAppName = 256 // characters
	longestReply   = 64 << 10
)

// A heartbeat tells the Dashboard where to call.
type heartbeat struct {
	dashboard *url.URL
	form      url.Values
	client    http.Client
	log       *slog.Logger
}

func newHeartbeat(address, app string, gateway bool, log *slog.Logger) (*heartbeat, error) {
	dashboard, ok := remote.Parse(address)
	if !ok || dashboard.Hostname() == "" {
		return nil, errors.New("the Dashboard's address must be host:port, or an http or https URL")
	}
	if strings.TrimSpace(app) == "" || utf8.RuneCountInString(app) > longestAppName {
		return nil, fmt.Errorf("the Dashboard needs an application name of 1 to %d characters", longestAppName)
	}
	host, _ := os.Hostname() // optional
	form := url.Values{"app": {app}, "app_type": {"0"}, "v": {protocolVersion}, "hostname": {host}}
	if gateway {
		form.Set("app_type", "1")
	}
	return &heartbeat{
		dashboard: dashboard, form: form,
		client: http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
		log:    log.With("dashboard", dashboard.Host),
	}, nil
}

// keep sends heartbeats until ctx ends, and logs each change between success and failure.
func (h *heartbeat) keep(ctx context.Context, self netip.AddrPort) {
	ticks := time.Tick(beatInterval)
	for first, failing := true, false; ; first = false {
		announced, err := h.beat(ctx, self)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			h.log.Warn("cannot register with the Dashboard; trying on", "error", err)
		case err == nil && (first || failing):
			h.log.Info("registered with the Dashboard", "calls_back_to", announced)
		}
		failing = err != nil
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func (h *heartbeat) beat(ctx context.Context, self netip.AddrPort) (netip.AddrPort, error) {
	ctx, cancel := context.WithTimeout(ctx, beatTimeout)
	defer cancel()
	if self.Addr().IsUnspecified() {
		ip, err := h.outwardAddr(ctx)
		if err != nil {
			return self, err
		}
		self = netip.AddrPortFrom(ip, self.Port())
	}
	h.form.Set("ip", self.Addr().String())
	h.form.Set("port", strconv.Itoa(int(self.Port())))
	h.form.Set("version", strconv.FormatInt(time.Now().UnixMilli(), 10)) // the sender's clock, despite its name
	return self, h.post(ctx)
}

// outwardAddr returns this machine's address on the way to the Dashboard, which
// can call back only over IPv4. Dialling UDP sends nothing.
func (h *heartbeat) outwardAddr(ctx context.Context) (netip.Addr, error) {
	address := net.JoinHostPort(h.dashboard.Hostname(), cmp.Or(h.dashboard.Port(), "80"))
	conn, err := new(net.Dialer).DialContext(ctx, "udp4", address)
	if err != nil {
		return netip.Addr{}, err
	}
	return addrPortOf(conn.LocalAddr()).Addr(), conn.Close()
}

func (h *heartbeat) post(ctx context.Context) error {
	registry := h.dashboard.JoinPath("registry/machine").String()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, registry, strings.NewReader(h.form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=UTF-8")
	response, err := remote.Do(&h.client, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	var reply struct { // a refusal is a 200 too
		Success bool   `json:"success"`
		Message string `json:"msg"`
	}
	if response.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(response.Body, longestReply)).Decode(&reply) != nil {
		return fmt.Errorf("the answer (%s) is not a Sentinel Dashboard's", response.Status)
	}
	if !reply.Success {
		return fmt.Errorf("refused: %s", reply.Message)
	}
	return nil
}
