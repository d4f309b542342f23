package formula

import "math"

// These give the meaning of an operator or function in an expression, or nil.

func signFunction(operator string) func(float64) float64 {
	switch operator {
	case "+":
		return func(x float64) float64 { return x }
	case "-":
		return func(x float64) float64 { return -x }
	}
	return nil
}

func unaryFunction(name string) func(float64) float64 {
	switch name {
	case "abs":
		return math.Abs
	case "ceil":
		return math.Ceil
	case "floor":
		return math.Floor
	case "round":
		return math.Round
	}
	return nil
}

func binaryFunction(name string) func(a, b float64) float64 {
	switch name {
	case "+":
		return func(a, b float64) float64 { return a + b }
	case "-":
		return func(a, b float64) float64 { return a - b }
	case "*":
		return func(a, b float64) float64 { return a * b }
	case "/":
		return func(a, b float64) float64 { return a / b }
	case "%":
		return math.Mod
	case "**", "^":
		return math.Pow
	case "min":
		return math.Min
	case "max":
		return math.Max
	}
	return nil
}

func comparison(operator string) func(a, b float64) bool {
	switch operator {
	case "==":
		return func(a, b float64) bool { return a == b }
	case "!=":
		return func(a, b float64) bool { return a != b }
	case "<":
		return func(a, b float64) bool { return a < b }
	case "<=":
		return func(a, b float64) bool { return a <= b }
	case ">":
		return func(a, b float64) bool { return a > b }
	case ">=":
		return func(a, b float64) bool { return a >= b }
	}
	return nil
}
