package nacos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/common/remote/rpc/rpc_request"
	"github.com/nacos-group/nacos-sdk-go/v2/common/remote/rpc/rpc_response"
	"github.com/nacos-group/nacos-sdk-go/v2/util"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/internal/pause"
)

const (
	// cacheDelay is the time that a write is given to reach the cache behind reads.
	cacheDelay = 2 * time.Second
	// codeNoConfig is the error code of a gRPC read that finds no config.
	codeNoConfig = 300
)

// confirm returns nil if a write that the server reported as stored really was.
//
// Up to version 2.3.1, Nacos with its embedded database reports success to each
// of several racing writers, and stores one. A writer who then reads another's
// content has either lost that race, or won it and been overwritten since.
// The history tells which, since it holds each content that was replaced.
func (w *write) confirm(ctx context.Context) error {
	now, err := w.awaitNewRevision(ctx)
	switch {
	case w.v3, err == nil && now == util.Md5(w.content):
		return nil
	case err != nil:
		return fmt.Errorf("%w: reading it back: %w", driver.ErrUncertain, err)
	case now == w.ifRevision:
		return fmt.Errorf("%w: reads do not show it; %s", driver.ErrUncertain, betaAdvice)
	}
	stored, err := w.wasReplaced(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("%w: another's document is there now, and the history can't be read: %s", driver.ErrUncertain, err.Error())
	case !stored:
		return driver.ErrConflict
	}
	return nil
}

// readsStayAtOldRevision reports whether a write that caused a conflict never shows in reads.
func (w *write) readsStayAtOldRevision(ctx context.Context) bool {
	now, err := w.awaitNewRevision(ctx)
	return err == nil && now == w.ifRevision && w.ifRevision != driver.Absent
}

// awaitNewRevision reads until the config leaves the revision that the write
// replaces, for at most cacheDelay, and returns the last revision that it read.
// It goes past the SDK's throttle, whose five reads a second the watchers need.
func (w *write) awaitNewRevision(ctx context.Context) (revision string, err error) {
	c, k := w.api.conn, w.api.key
	for until, wait := time.Now().Add(cacheDelay), pollPause; ; wait = min(2*wait, trailingPause) {
		revision, err = call(ctx, func() (string, error) {
			response, err := c.request(rpc_request.NewConfigQueryRequest(k.group, k.dataID, c.config.NamespaceId))
			if err != nil {
				return "", err
			}
			config, ok := response.(*rpc_response.ConfigQueryResponse)
			if !ok || !config.IsSuccess() && config.GetErrorCode() != codeNoConfig {
				return "", errors.New(response.GetMessage())
			}
			return util.Md5(config.Content), nil
		})
		if err == nil && (revision != w.ifRevision || revision == util.Md5(w.content)) || time.Now().After(until) || !pause.For(ctx, wait) {
			return revision, err
		}
	}
}

// markHistory notes where the history ends before the write, on a server whose report of
// success confirm has to check. An older row may hold the same content, as after a rollback.
func (w *write) markHistory(ctx context.Context) {
	if w.v3 || w.adminErr != nil {
		return
	}
	var rows []historyRow
	if rows, w.adminErr = w.api.historyPage(ctx, 1); len(rows) > 0 {
		w.lastRow = rows[0].id()
	}
}

// wasReplaced reports whether a change since markHistory replaced the write's content.
func (w *write) wasReplaced(ctx context.Context) (bool, error) {
	if w.adminErr != nil {
		return false, w.adminErr
	}
	for page := 1; ; page++ {
		rows, err := w.api.historyPage(ctx, page)
		if err != nil || len(rows) == 0 {
			return false, err
		}
		for _, row := range rows {
			if row.id() <= w.lastRow {
				return false, nil
			}
			if content, err := w.api.historyContent(ctx, row); err != nil || content == w.content {
				return err == nil, err
			}
		}
	}
}
