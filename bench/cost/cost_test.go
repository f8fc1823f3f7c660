package cost

import (
	"testing"
	"time"
)

func TestBusiest(t *testing.T) {
	for name, c := range map[string]struct {
		milliseconds []int64
		want         int
	}{
		"nothing":                        {nil, 0},
		"a window apart":                 {[]int64{0, 5000, 10000}, 1},
		"across a multiple of it":        {[]int64{0, 4900, 4950, 5050, 5100}, 4},
		"logged in order of their reply": {[]int64{9000, 0, 8000, 1, 7000}, 3},
	} {
		var moments []time.Time
		for _, ms := range c.milliseconds {
			moments = append(moments, time.UnixMilli(ms))
		}
		if got := busiest(moments, 5*time.Second); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestLinear(t *testing.T) {
	results := []result{{webhooks: 100}, {webhooks: 500}, {webhooks: 1000}}
	for name, c := range map[string]struct {
		cost func(n float64) float64
		want bool
	}{
		"proportional":                 {func(n float64) float64 { return n }, true},
		"with a fixed cost":            {func(n float64) float64 { return 400 + n }, true},
		"square":                       {func(n float64) float64 { return n * n }, false},
		"a square behind a fixed cost": {func(n float64) float64 { return 120_000 + n*n }, false},
	} {
		if got := linear(name, results, func(r result) float64 { return c.cost(float64(r.webhooks)) }); got.Met != c.want {
			t.Errorf("%s: got %+v, want met = %v", name, got, c.want)
		}
	}
}
