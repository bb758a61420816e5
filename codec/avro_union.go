package codec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// union offers the value first to the branches that write such JSON themselves, then to the others.
func (w *avroWriter) union(n *avroNode, value gjson.Result) error {
	class := classOf(value.Raw[0])
	if class == '{' {
		if index, inner := taggedBranch(n, value); index >= 0 {
			return w.branch(n, index, inner)
		}
	}
	fractional := class == '0' && strings.ContainsAny(value.Raw, ".eE")
	var first error
	for _, natural := range [...]bool{true, false} {
		for rank, index := range n.preferred {
			if w.inDefault {
				index = rank // a default is of the first branch that can hold it
			}
			branch := n.branches[index]
			same := branch.kind.class() == class
			writesSuch := w.inDefault || same && (!fractional || branch.kind != avroInteger)
			if writesSuch != natural || !same && !w.alsoTakes(branch, class) {
				continue
			}
			err := w.branch(n, index, value)
			if err == nil || w.work < 0 {
				return err
			}
			first = cmp.Or(first, err)
		}
	}
	if first == nil {
		return fmt.Errorf("no branch of the union takes %s", class)
	}
	return first
}

func (w *avroWriter) branch(n *avroNode, index int, value gjson.Result) error {
	start := len(w.out)
	w.long(int64(index))
	err := w.value(n.branches[index], value)
	if err != nil {
		w.out = w.out[:start]
	}
	return err
}

// taggedBranch returns the branch that an object such as {"$bytes": "AQI="} names, or -1.
func taggedBranch(n *avroNode, object gjson.Result) (index int, inner gjson.Result) {
	if !strings.HasPrefix(strings.TrimSpace(object.Raw[1:]), `"`+branchMark) {
		return -1, inner
	}
	index = -1
	for key, member := range object.ForEach {
		if inner.Exists() {
			return -1, inner
		}
		index, inner = slices.IndexFunc(n.branches, func(b *avroNode) bool { return branchMark+b.name == key.Str }), member
	}
	return index, inner
}
