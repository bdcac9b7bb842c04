package nacos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/util"

	"github.com/sluice/sluice/datasource/driver"
)

const historyPageSize = 100

// opInsert is the operation that creates a config. The others update and delete one.
const opInsert = "I"

// A historyRow is one change to a config. Its content is fetched separately, and
// is what the change replaced; only an insertion's is what it stored.
type historyRow struct {
	ID               json.Number // grows with time
	SrcUser, OpType  string
	PublishType      string    // "gray" for a change to a beta or tagged release
	ModifyTime       timestamp // Nacos 3
	LastModifiedTime timestamp // Nacos 2
}

// op returns the operation, without the padding that some databases add.
func (r historyRow) op() string { return strings.TrimSpace(r.OpType) }

func (r historyRow) id() int64 {
	id, _ := r.ID.Int64()
	return id
}

// A timestamp is milliseconds or text, depending on the server's version. It is
// zero in any other form, which is no reason to withhold a history.
type timestamp time.Time

func (t *timestamp) UnmarshalJSON(data []byte) error {
	var milliseconds int64
	if json.Unmarshal(data, &milliseconds) == nil && milliseconds > 0 {
		*t = timestamp(time.UnixMilli(milliseconds))
	}
	for _, layout := range []string{`"2006-01-02T15:04:05Z07:00"`, `"2006-01-02T15:04:05Z0700"`} {
		if parsed, err := time.Parse(layout, string(data)); err == nil {
			*t = timestamp(parsed)
		}
	}
	return nil
}

// historyPage returns a page of changes, newest first. Pages are numbered from 1.
func (a adminAPI) historyPage(ctx context.Context, number int) ([]historyRow, error) {
	page := fmt.Sprintf("pageNo=%d&pageSize=%d&", number, historyPageSize)
	reply, err := a.get(ctx, "/v3/admin/cs/history/list?"+page, "/v1/cs/history?search=accurate&"+page)
	if err != nil {
		return nil, err
	}
	var list struct{ PageItems []historyRow }
	err = reply.decode(&list)
	return list.PageItems, err
}

func (a adminAPI) historyContent(ctx context.Context, row historyRow) (string, error) {
	id := fmt.Sprintf("nid=%d&", row.id())
	reply, err := a.get(ctx, "/v3/admin/cs/history?"+id, "/v1/cs/history?"+id)
	if err != nil {
		return "", err
	}
	var detail configDetail
	err = reply.decode(&detail)
	return detail.Content, err
}

// History returns the versions that Nacos keeps, by default for 30 days.
func (d *Driver) History() driver.VersionReader { return &versionReader{driver: d} }

// A versionReader makes each version from two rows: the change that stored it has
// its author and time, and the next newer change has its content.
type versionReader struct {
	driver *Driver

	rows     []historyRow // fetched and not yet used
	pages    int          // fetched so far
	lastPage bool
	newer    *historyRow // of the version last returned; nil before the first
	done     bool
}

func (r *versionReader) Next(ctx context.Context) (driver.Version, error) {
	if r.done {
		return driver.Version{}, io.EOF
	}
	api, err := r.driver.admin(ctx)
	if err != nil {
		return driver.Version{}, err
	}
	// When the rows run out there may be one more version, whose own row has expired from the history.
	row, found, err := r.nextRow(ctx, api)
	if err != nil {
		return driver.Version{}, err
	}
	var content string
	switch {
	case r.newer == nil:
		var current configDetail
		current, _, err = api.detail(ctx)
		content = current.Content
	case r.newer.op() != opInsert:
		content, err = api.historyContent(ctx, *r.newer)
	}
	if err != nil {
		return driver.Version{}, err
	}
	if r.newer, r.done = &row, !found; r.done && content == "" {
		return driver.Version{}, io.EOF
	}
	version := driver.Version{Author: row.SrcUser, Time: time.Time(cmp.Or(row.LastModifiedTime, row.ModifyTime))}
	if content != "" {
		version.Document = driver.Document{Data: []byte(content), Revision: util.Md5(content)}
	}
	return version, nil
}

func (r *versionReader) nextRow(ctx context.Context, api adminAPI) (row historyRow, found bool, err error) {
	for len(r.rows) > 0 || !r.lastPage {
		if len(r.rows) == 0 {
			if r.rows, err = api.historyPage(ctx, r.pages+1); err != nil {
				return historyRow{}, false, err
			}
			r.pages, r.lastPage = r.pages+1, len(r.rows) < historyPageSize
			continue
		}
		row, r.rows = r.rows[0], r.rows[1:]
		// A write between two pages moves rows that were seen already to the second.
		if seen := r.newer != nil && row.id() >= r.newer.id(); !seen && row.PublishType != "gray" {
			return row, true, nil
		}
	}
	return historyRow{}, false, nil
}
