package controlplane

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	certFile       = "serving.crt"
	keyFile        = "serving.key"
	signingKeyFile = "service-accounts.key"
	tokensFile     = "tokens.csv"
)

// WriteKubeconfig writes a kubeconfig that reaches this API server with a
// bearer token, such as a service account's.
func (cp *ControlPlane) WriteKubeconfig(path, token string) error {
	const name = "local"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: cp.Config.Host, CertificateAuthorityData: cp.Config.CAData},
		},
	}, path)
}

// writeCredentials makes fresh keys and an administrator, and fills in the
// exported fields that use them.
func (cp *ControlPlane) writeCredentials() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, []string{"localhost"})
	if err != nil {
		return fmt.Errorf("make a serving certificate: %w", err)
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return fmt.Errorf("make a service account key: %w", err)
	}
	token := rand.Text()
	for name, content := range map[string][]byte{
		certFile:       certificate,
		keyFile:        key,
		signingKeyFile: signingKey,
		tokensFile:     []byte(token + ",admin,admin,system:masters\n"),
	} {
		if err := os.WriteFile(cp.path(name), content, 0o600); err != nil {
			return err
		}
	}
	cp.Config = &rest.Config{
		Host:            "https://" + net.JoinHostPort(loopback, cp.port),
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	if cp.Client, err = kubernetes.NewForConfig(cp.Config); err != nil {
		return fmt.Errorf("make a client: %w", err)
	}
	cp.Kubeconfig = cp.path("kubeconfig")
	return cp.WriteKubeconfig(cp.Kubeconfig, token)
}
