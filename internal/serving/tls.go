package serving

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/policyscheduler/policy-scheduler/internal/config"
)

// reloadInterval is how long a certificate is used before it is read again.
const reloadInterval = 10 * time.Second

func newTLSConfig(settings config.TLS, log *slog.Logger) (*tls.Config, error) {
	minVersion, err := cliflag.TLSVersion(settings.MinVersion)
	if err != nil {
		return nil, fmt.Errorf("--tls-min-version: %w; use one of %v", err, cliflag.TLSPossibleVersions())
	}
	suites, err := cliflag.TLSCipherSuites(settings.CipherSuites)
	if err != nil {
		return nil, fmt.Errorf("--tls-cipher-suites: %w", err)
	}
	pair := reloading[*tls.Certificate]{log: log, load: certificateLoader(settings)}
	if err := pair.prime(); err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion: minVersion, CipherSuites: suites, ClientAuth: tls.RequestClientCert,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.get(), nil },
	}, nil
}

func certificateLoader(settings config.TLS) func() (*tls.Certificate, error) {
	switch {
	case settings.CertFile != "":
		return func() (*tls.Certificate, error) {
			return readPair("--tls-cert-file and --tls-private-key-file", settings.CertFile, settings.KeyFile)
		}
	case settings.CertDir != "":
		return func() (*tls.Certificate, error) {
			certFile, keyFile := filepath.Join(settings.CertDir, "kube-scheduler.crt"), filepath.Join(settings.CertDir, "kube-scheduler.key")
			if err := writePairIfMissing(certFile, keyFile); err != nil {
				return nil, fmt.Errorf("--cert-dir: %w", err)
			}
			return readPair("--cert-dir", certFile, keyFile)
		}
	}
	return sync.OnceValues(func() (*tls.Certificate, error) {
		certPEM, keyPEM, err := selfSigned()
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		return &pair, err
	})
}

func readPair(flags, certFile, keyFile string) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s: load %s and %s: %w", flags, certFile, keyFile, err)
	}
	return &pair, nil
}

func writePairIfMissing(certFile, keyFile string) error {
	if exists, err := cert.CanReadCertAndKey(certFile, keyFile); exists || err != nil {
		return err
	}
	certPEM, keyPEM, err := selfSigned()
	if err != nil {
		return err
	}
	if err := keyutil.WriteKey(keyFile, keyPEM); err != nil {
		return err
	}
	return cert.WriteCert(certFile, certPEM)
}

// selfSigned uses an elliptic key. client-go's helper makes two RSA keys, which would slow the start.
func selfSigned() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("make a key: %w", err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, fmt.Errorf("make a certificate: %w", err)
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}), keyPEM, err
}

// reloading is a value that is loaded again when it is used after reloadInterval.
// That follows a rotation without a watch. A failed load keeps the last good value.
type reloading[T any] struct {
	load func() (T, error)
	log  *slog.Logger

	mu     sync.Mutex // guards the rest
	value  T
	loaded time.Time
}

// prime loads the first value. It is optional, and comes before any get.
func (r *reloading[T]) prime() (err error) {
	r.value, err = r.load()
	r.loaded = time.Now()
	return err
}

func (r *reloading[T]) get() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.loaded) >= reloadInterval {
		if value, err := r.load(); err != nil {
			r.log.Warn("Cannot load a certificate; keeping the last one, if any", "err", err)
		} else {
			r.value = value
		}
		r.loaded = time.Now()
	}
	return r.value
}
