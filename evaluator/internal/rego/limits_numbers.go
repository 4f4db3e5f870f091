package rego

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// digits returns about how long a numeral is without its exponent.
func digits(numeral string) int {
	i := strings.IndexAny(numeral, "eEpP")
	if i < 0 {
		return len(numeral)
	}
	power := strings.TrimLeft(numeral[i+1:], "+-")
	power = power[:len(power)-len(strings.TrimLeft(power, "0123456789_"))]
	exponent, _ := strconv.ParseInt(strings.ReplaceAll(power, "_", ""), 10, 32) // saturates
	return len(numeral) + int(exponent)
}

func shortNumbers(result *ast.Term) error {
	if n, ok := result.Value.(ast.Number); ok && digits(string(n)) <= MaxDigits {
		return nil
	}
	if longNumber(result) != nil {
		return errTooLong
	}
	return nil
}

func longNumber(node any) (found *ast.Term) {
	ast.WalkTerms(node, func(term *ast.Term) bool {
		if n, ok := term.Value.(ast.Number); ok && found == nil && digits(string(n)) > MaxDigits {
			found = term
		}
		return found != nil
	})
	return found
}

// checkNumbers refuses literals that even a comparison would spell out in full.
func checkNumbers(module *ast.Module) error {
	if term := longNumber(module); term != nil {
		return posOr(term.Location, posOf(module.Package.Location)).Errorf("the number has more than %d digits", MaxDigits)
	}
	return nil
}

func limitNumeral(args []*ast.Term) error {
	if digits(text(args[0])) > MaxDigits {
		return errTooLong
	}
	return nil
}

func limitProduct(args []*ast.Term) error {
	var magnitude float64
	if factors, ok := args[0].Value.(interface{ Foreach(func(*ast.Term)) }); ok {
		factors.Foreach(func(factor *ast.Term) {
			n, _ := factor.Value.(ast.Number)
			if f, _ := strconv.ParseFloat(string(n), 64); f != 0 && !math.IsInf(f, 0) {
				magnitude += math.Abs(math.Log10(math.Abs(f)))
			} else if n != "0" {
				magnitude += float64(digits(string(n)))
			}
		})
	}
	if magnitude > MaxDigits {
		return errTooLong
	}
	return nil
}

// number returns an operand exactly, or 0 if it is no number.
func number(term *ast.Term) *big.Rat {
	n, _ := term.Value.(ast.Number)
	if r, ok := new(big.Rat).SetString(string(n)); ok {
		return r
	}
	return new(big.Rat)
}

func limitShift(args []*ast.Term) error {
	const bitsPerDigit = 4
	if number(args[1]).Cmp(big.NewRat(MaxDigits*bitsPerDigit, 1)) > 0 {
		return errTooLong
	}
	return nil
}

func limitRange(args []*ast.Term) error {
	steps := new(big.Rat).Sub(number(args[0]), number(args[1]))
	if len(args) > 2 && number(args[2]).Sign() > 0 {
		steps.Quo(steps, number(args[2]))
	}
	widest := max(elementBytes, size(args[0])-elementBytes, size(args[1])-elementBytes)
	if steps.Abs(steps).Cmp(big.NewRat(int64(MaxValueBytes/widest), 1)) >= 0 {
		return errTooLarge
	}
	return nil
}
