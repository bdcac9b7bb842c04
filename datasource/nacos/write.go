package nacos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/user"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nacos-group/nacos-sdk-go/v2/common/remote/rpc/rpc_request"
	"github.com/nacos-group/nacos-sdk-go/v2/util"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/internal/pause"
)

const (
	// maxEncodedSize is the 10 MiB limit of a gRPC message, minus room for the envelope.
	maxEncodedSize = 10<<20 - 8<<10
	// maxAuthorLength is the width of the column in Nacos's embedded database.
	maxAuthorLength = 128

	// noMD5 matches no content, so a write conditional on it can only create.
	noMD5 = "absent"
	// encryptedPrefix begins the data IDs whose content Nacos or its clients encrypt.
	encryptedPrefix = "cipher-"

	// resendPause is the least time that a call takes if the SDK sent it twice.
	resendPause = 100 * time.Millisecond

	// A read may trail a write. Delete waits this many pauses for it to catch up.
	trailingReads = 3
	trailingPause = 200 * time.Millisecond
)

// betaAdvice is for a write that reads never show, when the admin API can't say why.
const betaAdvice = "if the config has a beta release, publish or stop it in the Nacos console first"

var md5Pattern = regexp.MustCompile(`^[0-9a-f]{32}$`)

// Write stores data if the config's MD5 is ifRevision, and keeps the config's
// description, tags, application and type. It returns once reads show the write.
func (d *Driver) Write(ctx context.Context, data []byte, ifRevision string) (revision string, err error) {
	prepared, err := d.PrepareWrite(ctx, data, ifRevision, driver.WriteOptions{})
	if err != nil {
		return "", err
	}
	return prepared.Commit(ctx)
}

// PrepareWrite fetches the config's description, which the write must send
// again, and refuses a write that nobody could read or that could not succeed.
func (d *Driver) PrepareWrite(ctx context.Context, data []byte, ifRevision string, options driver.WriteOptions) (driver.PreparedWrite, error) {
	if err := d.checkContent(data); err != nil {
		return driver.PreparedWrite{}, err
	}
	if ifRevision != driver.Absent && !md5Pattern.MatchString(ifRevision) {
		return driver.PreparedWrite{}, driver.ErrConflict // Nacos would take a blank one to mean "always"
	}
	api, err := d.admin(ctx)
	if err != nil {
		return driver.PreparedWrite{}, fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	w := &write{driver: d, api: api, content: string(data), ifRevision: ifRevision, author: cmp.Or(options.Author, api.conn.config.Username, systemUser())}
	w.stored, w.v3, w.adminErr = api.detail(ctx)
	switch {
	case w.adminErr != nil && ifRevision != driver.Absent && !options.DiscardMetadata:
		// A wrong password is the greater trouble, and discarding metadata would not help.
		if _, err := d.Read(ctx); errors.Is(err, driver.ErrDenied) || errors.Is(err, context.Canceled) {
			return driver.PreparedWrite{}, fmt.Errorf("%w: %w", driver.ErrNotStored, err)
		}
		// The cause is not wrapped: a denial here does not mean that the write is denied.
		return driver.PreparedWrite{}, fmt.Errorf("%w: Nacos clears the config's description unless it is sent again, and it can't be read: %s",
			driver.ErrLosesMetadata, w.adminErr.Error())
	case w.adminErr == nil && w.stored.revision() != ifRevision:
		if ifRevision != driver.Absent && api.betaRevision(ctx) == ifRevision {
			return driver.PreparedWrite{}, fmt.Errorf("%w: the config has a beta release, and this machine reads that in place of the main one; "+
				"publish or stop the beta in the Nacos console first", driver.ErrNotStored)
		}
		return driver.PreparedWrite{}, driver.ErrConflict
	}
	prepared := driver.PreparedWrite{Commit: w.commit}
	if ifRevision == driver.Absent {
		if exists, err := api.namespaceExists(ctx); err != nil {
			prepared.Note = "could not check that the namespace exists: " + err.Error()
		} else if !exists {
			return driver.PreparedWrite{}, fmt.Errorf("%w: Nacos has no namespace with the ID %q; give the namespace's ID, not its name, or create it",
				driver.ErrNotStored, api.conn.config.NamespaceId)
		}
	}
	w.markHistory(ctx)
	return prepared, nil
}

func (d *Driver) checkContent(data []byte) error {
	if strings.HasPrefix(d.key.dataID, encryptedPrefix) {
		return fmt.Errorf("%w: a data ID that begins with %q is for encrypted configs, which Sluice can't write; choose another",
			driver.ErrNotStored, encryptedPrefix)
	}
	if !utf8.Valid(data) {
		return fmt.Errorf("%w: Nacos holds only UTF-8 text; save the file as UTF-8", driver.ErrNotStored)
	}
	if encoded, _ := json.Marshal(string(data)); len(encoded) > maxEncodedSize {
		return fmt.Errorf("%w: %d bytes as sent, and Nacos takes %d", driver.ErrTooLarge, len(encoded), maxEncodedSize)
	}
	return nil
}

// systemUser returns the name of the user who runs the program, or "".
func systemUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return ""
}

// A write is one conditional write, with what was learned before it was sent.
type write struct {
	driver                      *Driver
	api                         adminAPI
	content, ifRevision, author string

	stored   configDetail // zero if there is none, or with adminErr
	v3       bool         // the server is known to be Nacos 3
	adminErr error        // why the admin API can't be used
	lastRow  int64        // the ID of the newest change in the history; see markHistory
}

func (w *write) commit(ctx context.Context) (revision string, err error) {
	err = w.driver.change(ctx, func(c *connection) error {
		// The SDK's own PublishConfig can't send a description, and clears tags and application.
		request := rpc_request.NewConfigPublishRequest(w.api.key.group, w.api.key.dataID, c.config.NamespaceId, w.content, cmp.Or(w.ifRevision, noMD5))
		for name, value := range map[string]string{
			"src_user": fmt.Sprintf("%.*s", maxAuthorLength, w.author),
			"type":     cmp.Or(w.stored.Type, "json"),
			"desc":     w.stored.Desc, "use": w.stored.Use, "effect": w.stored.Effect, "schema": w.stored.Schema,
		} {
			if value != "" {
				request.AdditionMap[name] = value
			}
		}
		response, err := c.request(request)
		if err == nil && !response.IsSuccess() {
			err = errors.New(response.GetMessage())
		}
		return err
	})
	if errors.Is(err, driver.ErrConflict) && w.adminErr != nil && w.readsStayAtOldRevision(ctx) {
		return "", fmt.Errorf("%w: Nacos reports a conflict, yet this machine still reads the same revision; %s", driver.ErrNotStored, betaAdvice)
	}
	if err == nil {
		err = w.confirm(ctx)
	}
	if err != nil {
		return "", err
	}
	return util.Md5(w.content), nil
}

// Delete removes the config if its MD5 is ifRevision. Nacos has no conditional
// delete, so a write that lands between the check and the deletion is lost.
func (d *Driver) Delete(ctx context.Context, ifRevision string) error {
	for reads := 1; ; reads++ {
		doc, err := d.Read(ctx)
		switch {
		case err != nil && !errors.Is(err, driver.ErrNotFound):
			return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
		case doc.Revision == ifRevision:
			return d.change(ctx, func(c *connection) error {
				_, err := c.sdk.DeleteConfig(d.key.param())
				return err
			})
		case reads == trailingReads || !pause.For(ctx, trailingPause):
			return driver.ErrConflict
		}
	}
}

// change sends a write. Its error says, as far as that can be known, whether anything was stored.
func (d *Driver) change(ctx context.Context, send func(*connection) error) error {
	c, err := d.session.connected(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	var slowest time.Duration
	for {
		start := time.Now()
		_, err = call(ctx, func() (struct{}, error) { return struct{}{}, send(c) })
		slowest = max(slowest, time.Since(start))
		switch {
		case err == nil:
			return nil
		case rolledBack.MatchString(err.Error()) && pause.For(ctx, resendPause): // by the server's database
		case denied.MatchString(err.Error()):
			return fmt.Errorf("%w: %w", driver.ErrNotStored, d.session.explain(err))
		case !conflicted.MatchString(err.Error()):
			return d.session.explain(err)
		case slowest < resendPause:
			return driver.ErrConflict
		default:
			return errors.Join(driver.ErrConflict, driver.ErrUncertain) // perhaps with its own first copy
		}
	}
}
