package serving

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"github.com/policyscheduler/policy-scheduler/internal/config"
)

// k8s.io/apiserver has clients for these two reviews, but they would link gRPC and a tracing exporter into the program.

const maxCachedReviews = 1024

type tokenReviewer struct{ client kubernetes.Interface }

func (t tokenReviewer) AuthenticateToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	review, err := t.client.AuthenticationV1().TokenReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return nil, false, fmt.Errorf("review a token: %w", err)
	}
	if !review.Status.Authenticated {
		return nil, false, nil
	}
	found := review.Status.User
	info := &user.DefaultInfo{Name: found.Username, UID: found.UID, Groups: found.Groups, Extra: map[string][]string{}}
	for key, values := range found.Extra {
		info.Extra[key] = values
	}
	return &authenticator.Response{User: info}, true, nil
}

type accessReviewer struct {
	client   kubernetes.Interface
	settings config.Auth
	answers  *cache.LRUExpireCache
}

func newAccessReviewer(client kubernetes.Interface, settings config.Auth) *accessReviewer {
	return &accessReviewer{client: client, settings: settings, answers: cache.NewLRUExpireCache(maxCachedReviews)}
}

func (a *accessReviewer) allows(ctx context.Context, caller user.Info, verb, path string) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: caller.GetName(), UID: caller.GetUID(), Groups: caller.GetGroups(), Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: verb, Path: path},
	}
	for key, values := range caller.GetExtra() {
		spec.Extra[key] = values
	}
	question, err := json.Marshal(spec)
	if err != nil {
		return false, err
	}
	key := sha256.Sum256(question)
	if allowed, ok := a.answers.Get(key); ok {
		return allowed.(bool), nil
	}
	review, err := a.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("review access: %w", err)
	}
	ttl := a.settings.DeniedTTL
	if review.Status.Allowed {
		ttl = a.settings.AllowedTTL
	}
	a.answers.Add(key, review.Status.Allowed, ttl)
	return review.Status.Allowed, nil
}
