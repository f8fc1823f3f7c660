package schedule

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

func TestTheAgendaAgreesWithLookingAtEveryProbe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			s       State
			a       agenda[int]
			pacings [20]pacing
			members []int
			now     = time.Unix(1e9, 0)
		)
		anyProbe := rapid.IntRange(0, len(pacings)-1)
		seconds := rapid.Map(rapid.IntRange(1, 30), func(n int) time.Duration { return time.Duration(n) * time.Second })
		pick := func(t *rapid.T) *pacing { return &pacings[anyProbe.Draw(t, "probe")] }
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				members = rapid.SliceOfNDistinct(anyProbe, 0, len(pacings), rapid.ID).Draw(t, "members")
				a.set(members, func(i int) *pacing { return &pacings[i] })
			},
			"hurry":  func(t *rapid.T) { pick(t).hurry(now.Add(seconds.Draw(t, "in")), model.TriggerChange) },
			"rest":   func(t *rapid.T) { s.rest(pick(t), seconds.Draw(t, "interval"), now) },
			"take":   func(t *rapid.T) { pick(t).take(now) },
			"cancel": func(t *rapid.T) { pick(t).cancel() },
			"wait":   func(t *rapid.T) { now = now.Add(seconds.Draw(t, "for") / 4) },
			"": func(t *rapid.T) {
				var got, want Orders
				var wantDue []int
				for _, i := range slices.Sorted(slices.Values(members)) {
					if pacings[i].isDue(now) {
						wantDue = append(wantDue, i)
					} else {
						want.wakeAt(pacings[i].due())
					}
				}
				if due := slices.Sorted(a.due(&got, now)); !slices.Equal(due, wantDue) || !got.Wake.Equal(want.Wake) {
					t.Fatalf("got %v and a wake-up at %s, want %v and %s", due, got.Wake, wantDue, want.Wake)
				}
			},
		})
	})
}
