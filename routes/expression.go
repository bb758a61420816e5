package routes

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

// Expression is a condition in the language of expr-lang. A path such as value.a.b is compiled
// into one name, so that only what the condition reads has to be taken out of a message.
type Expression struct {
	Text string
	// Names are the paths that the condition reads.
	Names   []string
	program *vm.Program
}

// Inputs holds a value for each of an expression's names.
type Inputs = map[string]any

// UnmarshalText implements [encoding.TextUnmarshaler].
func (e *Expression) UnmarshalText(text []byte) error {
	*e = Expression{Text: string(text)}
	tree, err := parser.Parse(e.Text)
	if err != nil {
		return oneLine(err)
	}
	var names nameCollector
	ast.Walk(&tree.Node, pathFolder{})
	ast.Walk(&tree.Node, &names)
	slices.Sort(names.read)
	e.Names = slices.DeleteFunc(slices.Compact(names.read), func(name string) bool { return slices.Contains(names.declared, name) })
	options := []expr.Option{expr.AsBool(), expr.Patch(pathFolder{})}
	for _, name := range e.Names {
		options = append(options, expr.DisableBuiltin(name)) // a tag may well be called count or duration
	}
	e.program, err = expr.Compile(e.Text, options...)
	return oneLine(err)
}

// Holds evaluates the condition on a machine, which it may reuse.
func (e *Expression) Holds(machine *vm.VM, inputs Inputs) (bool, error) {
	result, err := machine.Run(e.program, inputs)
	if err != nil {
		return false, oneLine(err)
	}
	holds, ok := result.(bool)
	if !ok {
		return false, fmt.Errorf("it gives %T, not true or false", result)
	}
	return holds, nil
}

// Fields returns the message's field for each of the names, in order.
func (e *Expression) Fields() ([]Field, error) {
	fields := make([]Field, len(e.Names))
	for i, name := range e.Names {
		var err error
		if fields[i], err = parseField(name); err != nil {
			return nil, errors.New(strings.NewReplacer("{", "", "}", "").Replace(err.Error()))
		}
	}
	return fields, nil
}

// oneLine drops the drawing of the place that expr-lang adds to its errors.
func oneLine(err error) error {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%s, at character %d", located.Message, located.From+1)
	}
	return err
}

type pathFolder struct{}

func (pathFolder) Visit(node *ast.Node) {
	member, ok := (*node).(*ast.MemberNode)
	if !ok || member.Method {
		return
	}
	parent, ok := member.Node.(*ast.IdentifierNode)
	if !ok {
		return
	}
	kind, _, _ := strings.Cut(parent.Value, ".")
	var step string
	switch property := member.Property.(type) {
	case *ast.StringNode:
		step = property.Value
	case *ast.IntegerNode:
		step = strconv.Itoa(property.Value)
	}
	nested := (kind == string(ValueField) || kind == string(KeyField)) && !strings.Contains(step, ".")
	if step != "" && (nested || parent.Value == string(HeaderField)) {
		ast.Patch(node, &ast.IdentifierNode{Value: parent.Value + "." + step})
	}
}

type nameCollector struct{ read, declared []string }

func (c *nameCollector) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		c.read = append(c.read, n.Value)
	case *ast.VariableDeclaratorNode:
		c.declared = append(c.declared, n.Name)
	}
}
