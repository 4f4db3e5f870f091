package serving

import (
	"context"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/path"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/policyscheduler/policy-scheduler/internal/config"
)

// clientCAConfigMap, in kube-system, holds the authorities whose client certificates the cluster trusts.
const clientCAConfigMap = "extension-apiserver-authentication"

// reviewTimeout bounds one request to the API server.
const reviewTimeout = 10 * time.Second

// reviewRetries gives a failed review one more try. A scraper comes again anyway.
var reviewRetries = wait.Backoff{Duration: 500 * time.Millisecond, Jitter: 0.2, Steps: 2}

// protect leaves it to the API server to say who a caller is, and whether next may serve it.
func (s *Server) protect(ctx context.Context, opts Options, next http.Handler) (http.Handler, error) {
	open, err := path.NewAuthorizer(opts.Auth.OpenPaths)
	if err != nil {
		return nil, fmt.Errorf("--authorization-always-allow-paths: %w", err)
	}
	access, err := newAuthorizer(opts)
	if err != nil {
		return nil, fmt.Errorf("--authorization-kubeconfig: %w", err)
	}
	identity, err := s.newAuthenticator(ctx, opts)
	if err != nil {
		return nil, err
	}
	codecs := scheme.Codecs.WithoutConversion()
	guarded := filters.WithAuthorization(next, access, codecs)
	guarded = filters.WithAuthentication(guarded, identity, filters.Unauthorized(codecs), nil, nil)
	guarded = filters.WithRequestInfo(guarded, &request.RequestInfoFactory{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Probes must be answered while the API server is down, even those that send a token.
		decision, _, _ := open.Authorize(r.Context(), authorizer.AttributesRecord{Path: r.URL.Path})
		if decision == authorizer.DecisionAllow {
			next.ServeHTTP(w, r)
		} else {
			guarded.ServeHTTP(w, r)
		}
	}), nil
}

func newAuthorizer(opts Options) (authorizer.Authorizer, error) {
	client, err := opts.Connection.Reviewer(opts.Auth.AccessKubeconfig, reviewTimeout)
	if err != nil {
		return nil, err
	}
	return authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client.AuthorizationV1(),
		AllowCacheTTL:             opts.Auth.AllowedTTL,
		DenyCacheTTL:              opts.Auth.DeniedTTL,
		WebhookRetryBackoff:       &reviewRetries,
	}.New()
}

func (s *Server) newAuthenticator(ctx context.Context, opts Options) (authenticator.Request, error) {
	client, err := opts.Connection.Reviewer(opts.Auth.TokenKubeconfig, 0) // a time-out would also end the watch
	if err != nil {
		return nil, fmt.Errorf("--authentication-kubeconfig: %w", err)
	}
	authorities, err := clientAuthorities(ctx, opts.Auth, client)
	if err != nil {
		return nil, err
	}
	s.watch(ctx, authorities)
	identity, _, err := authenticatorfactory.DelegatingAuthenticatorConfig{
		Anonymous:                          &apiserver.AnonymousAuthConfig{Enabled: true},
		TokenAccessReviewClient:            client.AuthenticationV1(),
		TokenAccessReviewTimeout:           reviewTimeout,
		WebhookRetryBackoff:                &reviewRetries,
		CacheTTL:                           opts.Auth.TokenTTL,
		ClientCertificateCAContentProvider: authorities,
	}.New()
	return identity, err
}

// clientAuthorities returns nil if no client certificate is to be trusted.
func clientAuthorities(ctx context.Context, auth config.Auth, client kubernetes.Interface) (dynamiccertificates.CAContentProvider, error) {
	if auth.ClientCAFile != "" {
		authorities, err := dynamiccertificates.NewDynamicCAContentFromFile("client-ca", auth.ClientCAFile)
		if err != nil {
			return nil, fmt.Errorf("--client-ca-file: %w", err)
		}
		return authorities, nil
	}
	if auth.SkipLookup {
		return nil, nil
	}
	if !auth.TolerateLookupFailure {
		ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
		defer cancel()
		_, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, clientCAConfigMap, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("look up the cluster's client CA: %w; grant the Role %s-reader, or pass --authentication-skip-lookup",
				err, clientCAConfigMap)
		}
	}
	return dynamiccertificates.NewDynamicCAFromConfigMapController(
		"client-ca", metav1.NamespaceSystem, clientCAConfigMap, "client-ca-file", client)
}
