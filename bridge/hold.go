package bridge

import (
	"fmt"
	"time"
)

// holdBadRuns holds each partition whose run of bad messages reaches the route's limit. The hold is
// at the run's first message in this batch, so a changed schema makes few dead letters or none.
func (r *laneRun) holdBadRuns(batch []Message) {
	if r.excuse(batch); r.HoldAfter == 0 || !AnyBad(batch) {
		return
	}
	type run struct{ length, first int }
	runs := map[*Cursor]run{}
	for i := range batch {
		m := &batch[i]
		current, seen := runs[m.Cursor]
		if !seen {
			current = run{m.Cursor.badRun, -1}
		}
		suspect := m.Bad() && !m.Fault.Routine
		if current.length = extendRun(current.length, m); current.length == 0 {
			current.first = -1
		} else if current.first < 0 && suspect {
			current.first = i
		}
		if suspect && current.length >= r.HoldAfter && m.Cursor.hold == nil {
			r.hold(&batch[current.first])
			// A record is held whole.
			for current.first > 0 && batch[current.first-1].Position.Left > 0 {
				current.first--
			}
			batch[current.first].Outcome = Withheld
		}
		runs[m.Cursor] = current
	}
	behind := map[*Cursor]bool{}
	for i := range batch {
		if m := &batch[i]; m.Outcome == Withheld || behind[m.Cursor] {
			m.Outcome, behind[m.Cursor] = Withheld, true
		}
	}
}

func (r *laneRun) hold(at *Message) {
	c, why := at.Cursor, "on_invalid is stop"
	if r.HoldAfter > 1 {
		why = fmt.Sprintf("%d messages in a row are bad", r.HoldAfter)
	}
	c.hold = &Hold{
		Cursor: c.ID, Topic: c.Topic, Partition: c.Partition, Position: Position{Epoch: at.Position.Epoch, Offset: at.Position.Offset},
		Reason: fmt.Sprintf("%s is held at %s %d because %s: %s: %v", c, c.Unit(), at.Position.Offset, why, at.Fault.Stage, at.Fault.Reason),
	}
	r.listed, r.reviewed = true, time.Time{}
	r.lane.Pause(c)
	r.Monitor.HoldPartition(c, fmt.Errorf("%s; fix the route, or make dead letters of them with: kanat skip %s", c.hold.Reason, r.Monitor.route))
}

// extendRun returns the number of bad messages in a row once m is counted.
func extendRun(length int, m *Message) int {
	switch {
	case m.Outcome == Marker, m.Fault != nil && m.Fault.Routine:
		return length
	case m.Fault != nil:
		return length + 1
	default:
		return 0
	}
}
