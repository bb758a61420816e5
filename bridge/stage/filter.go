package stage

import (
	"context"

	"github.com/expr-lang/expr/vm"

	"kanat/bridge"
	"kanat/routes"
)

// filter passes the messages that meet a condition, and tombstones.
type filter struct {
	fields    *fields
	condition *routes.Expression
	reads     []routes.Field
	inputs    routes.Inputs
	machine   vm.VM
}

func newFilter(shared *fields, condition *routes.Expression) *filter {
	reads, _ := condition.Fields() // the loader has checked them
	return &filter{fields: shared, condition: condition, reads: reads, inputs: routes.Inputs{}}
}

// Process implements [bridge.Stage].
func (f *filter) Process(_ context.Context, m *bridge.Message) (err error) {
	if m.Value == nil {
		return nil
	}
	for i, name := range f.condition.Names {
		if f.inputs[name], err = f.fields.native(f.reads[i]); err != nil {
			return judge(m, "filter", err)
		}
	}
	holds, err := f.condition.Holds(&f.machine, f.inputs)
	if err == nil && !holds {
		m.Outcome = bridge.Filtered
	}
	return judge(m, "filter", err)
}
