package detection

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	tc "github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/testcluster/incident"
)

// More writes at once than a burst has probes, and far more often than connections idle out.
const (
	warmWrites   = 12
	warmInterval = 15 * time.Second
)

const deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: background}
spec:
  selector: {matchLabels: {app: background}}
  template:
    metadata: {labels: {app: background}}
    spec: {containers: [{name: main, image: none}]}
`

// keepWarm makes the webhooks busy ones, whose connections from the API server never idle out.
func (r *run) keepWarm(w *watcher) {
	for _, s := range w.subjects {
		rule := s.Webhook().Rules[0]
		resource := schema.GroupVersionResource{Group: rule.APIGroups[0], Version: "v1", Resource: rule.Resources[0]}
		manifest := deployment
		if s.Name == incident.FlakyTunnel.Name {
			manifest = fmt.Sprintf("apiVersion: %s\nkind: Database\nmetadata: {name: background}", resource.GroupVersion())
		}
		object := tc.Decode(r.T, []byte(manifest))[0].(*unstructured.Unstructured)
		client := r.Cluster.Dynamic.Resource(resource).Namespace(s.Namespace)

		write := func() error {
			_, err := client.Create(r.ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			switch {
			case r.ctx.Err() != nil:
			case err == nil, strings.Contains(err.Error(), "failed calling webhook"):
				s.wrote(err != nil)
			default:
				return fmt.Errorf("a background write in %s: %w", s.Namespace, err)
			}
			return nil //nolint:nilerr // The end of the run cuts writes off, which is no failure.
		}
		r.every(rand.N(warmInterval), warmInterval, func() error {
			for range warmWrites {
				r.tasks.Go(write)
			}
			return nil
		})
	}
}
