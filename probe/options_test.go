package probe_test

import (
	"math"
	"net/url"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/probe"
)

func TestOptionsValidate(t *testing.T) {
	type options = probe.Options
	for name, test := range map[string]struct {
		change func(*options)
		// blames is the flag that the error starts with, and empty for valid options.
		blames string
	}{
		"the defaults":               {func(*options) {}, ""},
		"the zero value":             {func(o *options) { *o = options{} }, "--probe.interval"},
		"the shortest interval":      {func(o *options) { o.Interval = 100 * time.Millisecond }, ""},
		"too short an interval":      {func(o *options) { o.Interval = 100*time.Millisecond - 1 }, "--probe.interval"},
		"an interval with no unit":   {func(o *options) { o.Interval = 30 }, "--probe.interval"},
		"a negative interval":        {func(o *options) { o.Interval = -time.Minute }, "--probe.interval"},
		"no bursts":                  {func(o *options) { o.Burst = 0 }, ""},
		"a negative burst":           {func(o *options) { o.Burst = -1 }, "--probe.burst"},
		"no burst interval":          {func(o *options) { o.BurstInterval = 0 }, "--probe.burst-interval"},
		"the lowest rate":            {func(o *options) { o.QPS = 0.001 }, ""},
		"the highest rate":           {func(o *options) { o.QPS = 1e6 }, ""},
		"no rate":                    {func(o *options) { o.QPS = 0 }, "--probe.qps"},
		"a negative rate":            {func(o *options) { o.QPS = -1 }, "--probe.qps"},
		"an infinite rate":           {func(o *options) { o.QPS = math.Inf(1) }, "--probe.qps"},
		"a rate that is no number":   {func(o *options) { o.QPS = math.NaN() }, "--probe.qps"},
		"one in flight":              {func(o *options) { o.MaxInFlight = 1 }, ""},
		"none in flight":             {func(o *options) { o.MaxInFlight = 0 }, "--probe.max-in-flight"},
		"a namespace":                {func(o *options) { o.Namespace = "team-a" }, ""},
		"a namespace in capitals":    {func(o *options) { o.Namespace = "Team" }, "--probe.namespace"},
		"a path for a namespace":     {func(o *options) { o.Namespace = "a/b" }, "--probe.namespace"},
		"too long a namespace":       {func(o *options) { o.Namespace = strings.Repeat("a", 64) }, "--probe.namespace"},
		"a proxy":                    {func(o *options) { o.DirectProxy = &url.URL{Scheme: "http", Host: "127.0.0.1:3128"} }, ""},
		"a proxy of another kind":    {func(o *options) { o.DirectProxy = &url.URL{Scheme: "socks5", Host: "127.0.0.1:1080"} }, "--probe.direct.proxy-url"},
		"a proxy with only the port": {func(o *options) { o.DirectProxy = &url.URL{Scheme: "http", Host: ":3128"} }, "--probe.direct.proxy-url"},
	} {
		t.Run(name, func(t *testing.T) {
			o := probe.DefaultOptions()
			test.change(&o)
			_, fromNew := probe.New(&rest.Config{Host: "https://127.0.0.1"}, o)
			for caller, err := range map[string]error{"Validate": o.Validate(), "New": fromNew} {
				var blames string
				if err != nil {
					blames, _, _ = strings.Cut(err.Error(), " ")
				}
				if blames != test.blames {
					t.Errorf("%s gives %v, want an error about %q", caller, err, test.blames)
				}
			}
		})
	}
}
