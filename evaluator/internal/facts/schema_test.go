package facts

import (
	"reflect"
	"testing"
)

func TestUnknownScopeIsRefused(t *testing.T) {
	for _, tag := range []reflect.StructTag{``, `scope:"nodes"`} {
		t.Run(string(tag), func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("the tag was accepted")
				}
			}()
			scopeOf(reflect.StructField{Name: "Fact", Tag: tag})
		})
	}
}
