package nacos

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/datasource/driver"
)

// A keyPair is the last good copy of a client's certificate and key, in a file
// that exists only in memory. The SDK reads them at each reconnection and exits
// the process if it can't, as it would halfway through a renewal.
type keyPair struct {
	certFile, keyFile string

	mu   sync.Mutex
	pem  []byte
	copy *os.File
}

// keyPairs holds one for each pair of files. They are never closed, since the
// SDK may still try to connect after its client is.
var keyPairs sync.Map

// pinKeyPair points the settings at the copy of their files, if they have any.
func pinKeyPair(security *driver.TLS) (refresh func(), err error) {
	if security.CertFile == "" {
		return func() {}, nil
	}
	shared, _ := keyPairs.LoadOrStore([2]string{security.CertFile, security.KeyFile},
		&keyPair{certFile: security.CertFile, keyFile: security.KeyFile})
	pair := shared.(*keyPair)
	path, err := pair.refresh()
	if err != nil {
		return nil, fmt.Errorf("client certificate: %w", err)
	}
	security.CertFile, security.KeyFile = path, path
	return func() { _, _ = pair.refresh() }, nil
}

// refresh takes in the files if they are good, and returns the copy's path.
func (p *keyPair) refresh() (path string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	cert, errCert := os.ReadFile(p.certFile)
	key, errKey := os.ReadFile(p.keyFile)
	if err := errors.Join(errCert, errKey); err != nil {
		return "", err
	}
	if pem := slices.Concat(cert, []byte("\n"), key); !bytes.Equal(pem, p.pem) {
		if err := p.replaceLocked(pem); err != nil {
			return "", err
		}
	}
	return pathOf(p.copy), nil
}

func (p *keyPair) replaceLocked(pem []byte) error {
	fd, err := unix.MemfdCreate("nacos-client-certificate", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	fresh := os.NewFile(uintptr(fd), "the copy in memory")
	if _, err = fresh.Write(pem); err == nil {
		_, err = tls.LoadX509KeyPair(pathOf(fresh), pathOf(fresh)) // as the SDK will
	}
	switch {
	case err != nil:
	case p.copy == nil:
		p.copy, p.pem = fresh, pem
		return nil
	default: // in one step, and under the same path
		if err = unix.Dup3(fd, int(p.copy.Fd()), unix.O_CLOEXEC); err == nil {
			p.pem = pem
		}
	}
	return errors.Join(err, fresh.Close())
}

func pathOf(f *os.File) string { return fmt.Sprint("/proc/self/fd/", f.Fd()) }
