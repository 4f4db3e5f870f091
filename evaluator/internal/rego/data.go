package rego

import (
	"context"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	regovalue "github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// Keys of policy.Data.Memo. Data is converted by top-level key, so what no rule reads costs nothing.
type (
	dataValueKey  string
	dataTermKey   string
	wholeStoreKey struct{}
)

var noData policy.Data

func orNoData(data *policy.Data) *policy.Data {
	if data == nil {
		return &noData
	}
	return data
}

// dataValue returns what compiled code sees under a top-level key, which may be undefined.
func dataValue(data *policy.Data, key string) regovalue.Value {
	free, defined := orNoData(data).Root[key]
	if !defined {
		return regovalue.Value{}
	}
	if fed := data.Feeds[key]; fed != nil {
		return fedValue(fed)
	}
	return data.Files().Memo(dataValueKey(key), func() any { return regovalue.OfFree(free) }).(regovalue.Value)
}

// store is data as OPA's interpreter reads it. Nothing writes to it, so one transaction
// serves every evaluation and is never closed.
type store struct {
	storage.Store
	reading storage.Transaction
}

// newStore holds the data under some top-level keys.
func newStore(data *policy.Data, keys []string) *store { return storeOfObject(dataObject(data, keys)) }

func dataObject(data *policy.Data, keys []string) ast.Object {
	root := ast.NewObject()
	for _, key := range keys {
		if fed := orNoData(data).Feeds[key]; fed != nil {
			root.Insert(ast.StringTerm(key), fedTerm(fed))
		} else if free, defined := orNoData(data).Root[key]; defined {
			term := data.Files().Memo(dataTermKey(key), func() any { return toTerm(facts.Free(free)) })
			root.Insert(ast.StringTerm(key), term.(*ast.Term))
		}
	}
	return root
}

func storeOfObject(root ast.Object) *store {
	s := inmem.NewFromASTObject(root)
	return &store{s, storage.NewTransactionOrDie(context.Background(), s)}
}

// storeOf holds all the data.
func storeOf(data *policy.Data) *store {
	data = orNoData(data)
	return data.Memo(wholeStoreKey{}, func() any { return newStore(data, slices.Collect(maps.Keys(data.Root))) }).(*store)
}
