package serving

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	tokencache "k8s.io/apiserver/pkg/authentication/token/cache"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/path"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"

	"github.com/policyscheduler/policy-scheduler/internal/config"
)

// clientCAConfigMap, in kube-system, holds the authorities whose client certificates the cluster trusts.
const clientCAConfigMap = "extension-apiserver-authentication"

// guard leaves it to the API server to say who a caller is, and what it may read.
type guard struct {
	open     authorizer.Authorizer
	identify authenticator.Request
	access   *accessReviewer
	log      *slog.Logger
}

func newGuard(ctx context.Context, opts Options) (*guard, error) {
	auth := opts.Auth
	open, err := path.NewAuthorizer(auth.OpenPaths)
	if err != nil {
		return nil, fmt.Errorf("--authorization-always-allow-paths: %w", err)
	}
	tokens, err := opts.Connection.Reviewer(auth.TokenKubeconfig)
	if err != nil {
		return nil, fmt.Errorf("--authentication-kubeconfig: %w", err)
	}
	access, err := opts.Connection.Reviewer(auth.AccessKubeconfig)
	if err != nil {
		return nil, fmt.Errorf("--authorization-kubeconfig: %w", err)
	}
	authorities := &reloading[*x509.CertPool]{log: opts.Log, load: func() (*x509.CertPool, error) { return clientAuthorities(ctx, auth, tokens) }}
	if auth.ClientCAFile != "" || !auth.TolerateLookupFailure {
		if err := authorities.prime(); err != nil {
			return nil, err
		}
	}
	byCertificate := x509request.NewDynamic(func() (x509.VerifyOptions, bool) {
		verify := x509request.DefaultVerifyOptions()
		verify.Roots = authorities.get()
		return verify, verify.Roots != nil // nil would trust the system's authorities
	}, x509request.CommonNameUserConversion)
	byToken := bearertoken.New(tokencache.New(tokenReviewer{tokens}, false, auth.TokenTTL, auth.TokenTTL))
	return &guard{
		open: open, access: newAccessReviewer(access, auth), log: opts.Log,
		identify: union.NewFailOnError(group.NewAuthenticatedGroupAdder(union.New(byCertificate, byToken)), anonymous.NewAuthenticator(nil)),
	}, nil
}

// clientAuthorities returns nil if no client certificate is to be trusted.
func clientAuthorities(ctx context.Context, auth config.Auth, client kubernetes.Interface) (*x509.CertPool, error) {
	if auth.ClientCAFile != "" {
		pool, err := cert.NewPool(auth.ClientCAFile)
		if err != nil {
			return nil, fmt.Errorf("--client-ca-file: %w", err)
		}
		return pool, nil
	}
	if auth.SkipLookup {
		return nil, nil
	}
	published, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, clientCAConfigMap, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("look up the cluster's client CA: %w; grant the Role %s-reader, or pass --authentication-skip-lookup", err, clientCAConfigMap)
	}
	if err != nil || published.Data["client-ca-file"] == "" {
		return nil, nil
	}
	return cert.NewPoolFromBytes([]byte(published.Data["client-ca-file"]))
}

func (g *guard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refusal := g.check(r)
		if refusal == nil {
			next.ServeHTTP(w, r)
			return
		}
		refusal.TypeMeta, refusal.Status = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, metav1.StatusFailure
		reply(w, int(refusal.Code), refusal)
	})
}

// check returns nil if the request may be served.
func (g *guard) check(r *http.Request) *metav1.Status {
	// Probes must be answered while the API server is down.
	if decision, _, _ := g.open.Authorize(r.Context(), authorizer.AttributesRecord{Path: r.URL.Path}); decision == authorizer.DecisionAllow {
		return nil
	}
	caller, known, err := g.identify.AuthenticateRequest(r)
	if err != nil || !known {
		g.log.Info("Cannot authenticate a request", "path", r.URL.Path, "err", err)
		return &metav1.Status{Code: http.StatusUnauthorized, Reason: metav1.StatusReasonUnauthorized, Message: "Unauthorized"}
	}
	verb := strings.ToLower(r.Method)
	allowed, err := g.access.allows(r.Context(), caller.User, verb, r.URL.Path)
	switch {
	case err != nil:
		g.log.Warn("Cannot authorize a request", "path", r.URL.Path, "err", err)
		return &metav1.Status{Code: http.StatusInternalServerError, Reason: metav1.StatusReasonInternalError, Message: "cannot review access; see the scheduler's log"}
	case !allowed:
		message := fmt.Sprintf("forbidden: User %q cannot %s path %q", caller.User.GetName(), verb, r.URL.Path)
		return &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: message}
	}
	return nil
}
