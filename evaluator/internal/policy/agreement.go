package policy

import "context"

type agreementKey struct{}

// WithAgreement returns a context under which a test also runs its rules as compiled code, and fails
// if that disagrees with the interpreter.
func WithAgreement(ctx context.Context) context.Context {
	return context.WithValue(ctx, agreementKey{}, true)
}

// WantsAgreement reports whether ctx comes from WithAgreement.
func WantsAgreement(ctx context.Context) bool { return ctx.Value(agreementKey{}) != nil }

// Disagreement is the error of such a test. failure is the interpreter's error, if it had one.
func Disagreement(rule Pos, compiled, interpreted string, failure error) error {
	if failure != nil {
		interpreted = "the error " + failure.Error()
	}
	return rule.Errorf("the compiled rule gives %s, but the interpreter gives %s; this is a fault of the scheduler, "+
		"so report it, and write the rule another way or use --plain-evaluation", Tidy(compiled, 300), Tidy(interpreted, 300))
}
