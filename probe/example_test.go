package probe_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/rest"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/collector"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/probe"
)

// Probe in the background, and add the metrics to a program's own.
func Example() {
	cluster, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	options := probe.DefaultOptions()
	options.Direct, options.PodNamespace = true, "monitoring"
	prober, err := probe.New(cluster, options)
	if err != nil {
		log.Fatal(err)
	}
	go prober.Run(context.Background())

	prometheus.MustRegister(collector.New(prober.Snapshot))
	log.Fatal(http.ListenAndServe("127.0.0.1:10480", promhttp.Handler()))
}

// Probe every webhook once, and name those that fail.
func ExampleProber_Check() {
	cluster, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	prober, err := probe.New(cluster, probe.DefaultOptions())
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	snapshot, err := prober.Check(ctx)
	if err != nil {
		log.Print("the check is incomplete: ", err)
	}
	for _, webhook := range snapshot.Webhooks {
		if webhook.Health.Failing() {
			fmt.Println(webhook.Name, "is", webhook.Health)
		}
	}
}
