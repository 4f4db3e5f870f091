// Package result declares what an evaluator answers. Package evaluator has each type under the same name.
package result
