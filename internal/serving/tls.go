package serving

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/policyscheduler/policy-scheduler/internal/config"
)

// newTLSConfig returns a configuration that follows changes to the certificate's files until ctx ends.
func (s *Server) newTLSConfig(ctx context.Context, settings config.Serving) (*tls.Config, error) {
	base, err := protocolConfig(settings)
	if err != nil {
		return nil, err
	}
	pair, err := loadCertificate(settings.TLS)
	if err != nil {
		return nil, err
	}
	controller := dynamiccertificates.NewDynamicServingCertificateController(base, nil, pair, nil, nil)
	pair.AddListener(controller)
	if err := controller.RunOnce(); err != nil {
		return nil, fmt.Errorf("use the certificate: %w", err)
	}
	s.watch(ctx, pair)
	s.running.Go(func() { controller.Run(1, ctx.Done()) })
	return &tls.Config{GetConfigForClient: controller.GetConfigForClient}, nil
}

// watch keeps certificates up to date until ctx ends, if they come from something that can change.
func (s *Server) watch(ctx context.Context, certificates dynamiccertificates.Notifier) {
	if controller, ok := certificates.(dynamiccertificates.ControllerRunner); ok {
		s.running.Go(func() { controller.Run(ctx, 1) })
	}
}

func protocolConfig(settings config.Serving) (*tls.Config, error) {
	minVersion, err := cliflag.TLSVersion(settings.TLS.MinVersion)
	if err != nil {
		return nil, fmt.Errorf("--tls-min-version: %w; use one of %v", err, cliflag.TLSPossibleVersions())
	}
	suites, err := cliflag.TLSCipherSuites(settings.TLS.CipherSuites)
	if err != nil {
		return nil, fmt.Errorf("--tls-cipher-suites: %w", err)
	}
	curves, err := cliflag.TLSCurvePreferences(settings.TLS.Curves)
	if err != nil {
		return nil, fmt.Errorf("--tls-curve-preferences: %w", err)
	}
	protocols := []string{"h2", "http/1.1"}
	if settings.DisableHTTP2 {
		protocols = []string{"http/1.1"}
	}
	return &tls.Config{
		MinVersion: minVersion, CipherSuites: suites, CurvePreferences: curves,
		NextProtos: protocols, ClientAuth: tls.RequestClientCert,
	}, nil
}

func loadCertificate(settings config.TLS) (dynamiccertificates.CertKeyContentProvider, error) {
	switch {
	case settings.CertFile != "":
		return readPair("--tls-cert-file and --tls-private-key-file", settings.CertFile, settings.KeyFile)
	case settings.CertDir != "":
		certFile := filepath.Join(settings.CertDir, "kube-scheduler.crt")
		keyFile := filepath.Join(settings.CertDir, "kube-scheduler.key")
		if err := writePairIfMissing(certFile, keyFile); err != nil {
			return nil, fmt.Errorf("--cert-dir: %w", err)
		}
		return readPair("--cert-dir", certFile, keyFile)
	}
	certPEM, keyPEM, err := selfSigned()
	if err != nil {
		return nil, err
	}
	return dynamiccertificates.NewStaticCertKeyContent("self-signed certificate", certPEM, keyPEM)
}

func readPair(flags, certFile, keyFile string) (dynamiccertificates.CertKeyContentProvider, error) {
	pair, err := dynamiccertificates.NewDynamicServingContentFromFiles("serving-cert", certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s: load %s and %s: %w", flags, certFile, keyFile, err)
	}
	return pair, nil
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
