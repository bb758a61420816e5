package bridge_test

import (
	"testing"

	"kanat/bridge"
)

func FuzzID(f *testing.F) {
	f.Add("group", int32(-1), int64(0), uint16(0))
	f.Add("", int32(1<<31-1), int64(1<<63-1), uint16(9))
	f.Fuzz(func(t *testing.T, scope string, epoch int32, offset int64, left uint16) {
		m := bridge.Message{Cursor: &bridge.Cursor{ID: bridge.CursorID(scope)}, Position: bridge.Position{Epoch: epoch, Offset: offset, Left: int32(left)}}
		if id, position, ok := bridge.ParseID(string(m.AppendID(nil))); !ok || id != m.Cursor.ID || position != m.Position {
			t.Errorf("%s came back as %s, %v, %v", m.AppendID(nil), id, position, ok)
		}
		if id, _, ok := bridge.ParseID(scope); ok && id == m.Cursor.ID {
			t.Errorf("%q passes for an id of its own cursor", scope)
		}
	})
}

func TestReusedOffsetComesAfterTheTruncatedOne(t *testing.T) {
	if (bridge.Position{Epoch: 2, Offset: 5}).Compare(bridge.Position{Epoch: 1, Offset: 9}) <= 0 {
		t.Error("a record written after a truncation would be skipped as already stored")
	}
}

func TestPathCountsOnlyWhereItEnds(t *testing.T) {
	topic, subject, other := bridge.NewEndpoint("kafka", "a"), bridge.NewEndpoint("stream", "a"), bridge.NewEndpoint("stream", "b")
	carried := string(topic.Path().AppendNext(nil, subject))
	if !subject.Path().Resume(carried).Passed(topic) {
		t.Error("the path was forgotten at the endpoint that it ends at")
	}
	if other.Path().Resume(carried).Passed(topic) || subject.Path().Resume("\r\n"+carried).Passed(topic) {
		t.Error("a copied or malformed path counts")
	}
}
