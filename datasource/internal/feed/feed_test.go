package feed

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/datasource/driver"
)

// A rig is a feed whose stream publishes what is sent on events.
type rig struct {
	*Feed[int]
	events           chan int
	started, running int
}

func newRig() *rig {
	r := &rig{events: make(chan int)}
	r.Feed = New(func(ctx context.Context, publish func(int)) error {
		r.started++
		r.running++
		defer func() { r.running-- }()
		for {
			select {
			case event := <-r.events:
				if event < 0 {
					return errBroken
				}
				publish(event)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	return r
}

var errBroken = errors.New("broken")

type listener struct {
	heard []int
	err   error
	leave func()
}

func (r *rig) listen(t *testing.T) *listener {
	ctx, cancel := context.WithCancel(t.Context())
	l := &listener{leave: func() { cancel(); synctest.Wait() }}
	go func() { l.err = r.Listen(ctx, func(event int) { l.heard = append(l.heard, event) }) }()
	synctest.Wait()
	return l
}

func (r *rig) send(events ...int) {
	for _, event := range events {
		r.events <- event
	}
	synctest.Wait()
}

func TestListenersShareOneStreamUntilTheLastLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		first := r.listen(t)
		r.send(1, 2)
		second := r.listen(t)
		r.send(3)
		first.leave()
		r.send(4)
		second.leave()

		assert.Equal(t, []int{1, 2, 3}, first.heard)
		assert.Equal(t, []int{2, 3, 4}, second.heard)
		assert.Equal(t, 1, r.started)
		assert.Zero(t, r.running)
	})
}

func TestABreakReachesEveryListener(t *testing.T) {
	for name, breakIt := range map[string]func(*rig){
		"by the stream": func(r *rig) { r.send(-1) },
		"by a read":     func(r *rig) { r.Break(errBroken) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig()
				first, second := r.listen(t), r.listen(t)
				r.send(1)
				breakIt(r)
				synctest.Wait()
				assert.Equal(t, errBroken, first.err)
				assert.Equal(t, errBroken, second.err)

				later := r.listen(t)
				r.send(2)
				assert.Equal(t, []int{2}, later.heard, "an event of the broken stream would pass for a watch in place")
			})
		})
	}
}

func TestChanges(t *testing.T) {
	var got []driver.Change
	next := Changes(func(c driver.Change) { got = append(got, c) })
	for _, revision := range []string{"a", "a", "b", driver.Absent, driver.Absent, "c"} {
		next(driver.Document{Revision: revision})
	}
	assert.Equal(t, []driver.Change{
		{},
		{Document: driver.Document{Revision: "b"}, Replaced: "a"},
		{Replaced: "b"},
		{Document: driver.Document{Revision: "c"}},
	}, got)
}
