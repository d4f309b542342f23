// Package formula compiles arithmetic and conditions on the metrics of a row.
package formula

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"strobe/metric"
)

const (
	maxExpressionBytes = 1024
	maxExpressionSteps = 512
)

// The operators and functions that an expression may use.
var (
	unaryFunctions = map[string]func(float64) float64{
		"+":   func(x float64) float64 { return x },
		"-":   func(x float64) float64 { return -x },
		"abs": math.Abs, "ceil": math.Ceil, "floor": math.Floor, "round": math.Round,
	}
	binaryFunctions = map[string]func(a, b float64) float64{
		"+": func(a, b float64) float64 { return a + b },
		"-": func(a, b float64) float64 { return a - b },
		"*": func(a, b float64) float64 { return a * b },
		"/": func(a, b float64) float64 { return a / b },
		"%": math.Mod, "**": math.Pow, "^": math.Pow, "min": math.Min, "max": math.Max,
	}
	comparisons = map[string]func(a, b float64) bool{
		"==": func(a, b float64) bool { return a == b },
		"!=": func(a, b float64) bool { return a != b },
		"<":  func(a, b float64) bool { return a < b },
		"<=": func(a, b float64) bool { return a <= b },
		">":  func(a, b float64) bool { return a > b },
		">=": func(a, b float64) bool { return a >= b },
	}
)

// Expression gives a number, or true or false.
type Expression[T float64 | bool] struct {
	// Inputs are the metrics that it names, and Evaluate takes their values.
	Inputs   []string
	Evaluate func(inputs []float64) T
}

type (
	number    = func(inputs []float64) float64
	condition = func(inputs []float64) bool
)

// ParseNumber compiles an expression such as "100 * a / (a + b)".
func ParseNumber(source string) (Expression[float64], error) {
	return compile(source, (*compiler).number)
}

// ParseCondition compiles an expression such as "a < 0.05 * b and c > 0".
func ParseCondition(source string) (Expression[bool], error) {
	return compile(source, (*compiler).condition)
}

// compile turns expr's syntax tree into closures over floats. Unlike expr's own
// machine, they allocate nothing and can do nothing but arithmetic.
func compile[T float64 | bool](source string, root func(*compiler, ast.Node) func([]float64) T) (Expression[T], error) {
	if len(source) > maxExpressionBytes || metric.CleanText(source) != source {
		return Expression[T]{}, fmt.Errorf("an expression must be UTF-8 of at most %d bytes", maxExpressionBytes)
	}
	tree, err := parser.Parse(source)
	if err != nil {
		// The lines after the first draw an arrow under the source.
		message, _, _ := strings.Cut(err.Error(), "\n")
		return Expression[T]{}, errors.New(message)
	}
	var c compiler
	evaluate := root(&c, tree.Node)
	return Expression[T]{c.inputs, evaluate}, c.err
}

// compiler keeps its first error, after which its results must not be called.
type compiler struct {
	inputs []string
	steps  int
	err    error
}

func (c *compiler) fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

// step bounds the work. The length of the source does not: a < b < c holds b
// twice, and b may be another such chain.
func (c *compiler) step() bool {
	c.steps++
	if c.steps > maxExpressionSteps {
		c.fail("an expression may have at most %d terms and operators", maxExpressionSteps)
	}
	return c.err == nil
}

func (c *compiler) number(node ast.Node) number {
	if !c.step() {
		return nil
	}
	switch n := node.(type) {
	case *ast.IntegerNode:
		return func([]float64) float64 { return float64(n.Value) }
	case *ast.FloatNode:
		return func([]float64) float64 { return n.Value }
	case *ast.IdentifierNode:
		return c.input(n.Value)
	case *ast.UnaryNode:
		if f := unaryFunctions[n.Operator]; f != nil {
			return c.apply(f, n.Node)
		}
	case *ast.BinaryNode:
		if f := binaryFunctions[n.Operator]; f != nil {
			return c.combine(f, n.Left, n.Right)
		}
	case *ast.ConditionalNode:
		holds, then, otherwise := c.condition(n.Cond), c.number(n.Exp1), c.number(n.Exp2)
		return func(in []float64) float64 {
			if holds(in) {
				return then(in)
			}
			return otherwise(in)
		}
	case *ast.BuiltinNode:
		return c.call(n.Name, n.Arguments)
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			return c.call(callee.Value, n.Arguments)
		}
	}
	c.fail("expected arithmetic on metrics and numbers at character %d", node.Location().From+1)
	return nil
}

func (c *compiler) input(name string) number {
	if err := metric.CheckMetricName(name); err != nil {
		c.fail("%w", err)
	}
	if !slices.Contains(c.inputs, name) {
		c.inputs = append(c.inputs, name)
	}
	i := slices.Index(c.inputs, name)
	return func(in []float64) float64 { return in[i] }
}

func (c *compiler) call(name string, arguments []ast.Node) number {
	if f := unaryFunctions[name]; f != nil && len(arguments) == 1 {
		return c.apply(f, arguments[0])
	}
	if f := binaryFunctions[name]; f != nil && len(arguments) >= 2 {
		return c.combine(f, arguments...)
	}
	c.fail("cannot call %.40s with %d arguments: abs, ceil, floor and round take one, and min and max two or more", name, len(arguments))
	return nil
}

func (c *compiler) apply(f func(float64) float64, operand ast.Node) number {
	x := c.number(operand)
	return func(in []float64) float64 { return f(x(in)) }
}

func (c *compiler) combine(f func(a, b float64) float64, operands ...ast.Node) number {
	result := c.number(operands[0])
	for _, operand := range operands[1:] {
		a, b := result, c.number(operand)
		result = func(in []float64) float64 { return f(a(in), b(in)) }
	}
	return result
}

func (c *compiler) condition(node ast.Node) condition {
	if !c.step() {
		return nil
	}
	switch n := node.(type) {
	case *ast.UnaryNode:
		if n.Operator == "!" || n.Operator == "not" {
			holds := c.condition(n.Node)
			return func(in []float64) bool { return !holds(in) }
		}
	case *ast.BinaryNode:
		switch n.Operator {
		case "&&", "and":
			a, b := c.condition(n.Left), c.condition(n.Right)
			return func(in []float64) bool { return a(in) && b(in) }
		case "||", "or":
			a, b := c.condition(n.Left), c.condition(n.Right)
			return func(in []float64) bool { return a(in) || b(in) }
		}
		if compare := comparisons[n.Operator]; compare != nil {
			a, b := c.number(n.Left), c.number(n.Right)
			return func(in []float64) bool { return compare(a(in), b(in)) }
		}
	}
	c.fail("expected a comparison at character %d", node.Location().From+1)
	return nil
}
