package cluster

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEchoedPasswordIsNotShown(t *testing.T) {
	l := newLink(nil, "")
	l.probed(errors.New("ERR unknown command 'auth', with args beginning with: 'hunter2' "))
	assert.ErrorContains(t, l.fault(), "unknown command 'auth'")
	assert.NotContains(t, l.fault().Error(), "hunter2")
}
