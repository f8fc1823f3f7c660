package inventory

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/mailbox"
	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

const (
	// rediscoverEvery catches what no watch shows, such as an upgrade of the API server.
	rediscoverEvery = 5 * time.Minute
	// discoveryLag is how long discovery may trail a CRD. It is read again after that.
	discoveryLag = 2 * time.Second
	retryDelay   = 3 * time.Second
	// readBatch is how long CRDs are read before the ones done so far are published.
	readBatch = 3 * time.Second
	// maxReaders bounds the schemas in memory at once.
	maxReaders = 4
)

// catalog keeps the list of resources. It has a goroutine of its own, so that slow discovery and
// large schemas never hold up news of webhooks and endpoints.
type catalog struct {
	in   *Inventory
	crds *mirror[*metav1.PartialObjectMetadata, crdRef]
	wake mailbox.Box[struct{}]

	sources
	discoveredFor []*crdRef
	discoverAt    time.Time

	mu     sync.Mutex
	latest catalogView
}

type catalogView struct {
	resources []*Resource
	// webhooks are those whose rules the resources were chosen for.
	webhooks  model.Chain
	complete  bool
	forbidden bool
}

func newCatalog(in *Inventory) *catalog {
	c := &catalog{in: in, wake: mailbox.New[struct{}]()}
	c.crds = newMirror(reduceCRD, c.notify)
	c.definitions = map[schema.GroupResource]*definition{}
	return c
}

func (c *catalog) notify() { c.wake.Put(struct{}{}) }

func (c *catalog) view() catalogView {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest
}

func (c *catalog) run(ctx context.Context) {
	for {
		next := c.refresh(ctx)
		if !pause(ctx, debounce) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		case <-time.After(time.Until(next)):
		}
	}
}

// refresh brings the resources up to date, and returns when to do so again.
func (c *catalog) refresh(ctx context.Context) time.Time {
	crds := c.crds.view()
	if !crds.known() {
		return time.Now().Add(rediscoverEvery)
	}
	changed := !slices.Equal(crds.items, c.discoveredFor)
	if changed || !time.Now().Before(c.discoverAt) {
		served, err := discover(ctx, c.in.client)
		if err != nil {
			c.in.failed(ctx, "discovery", err)
			if c.served == nil {
				return time.Now().Add(retryDelay)
			}
			c.discoverAt = time.Now().Add(retryDelay)
		} else {
			c.served, c.discoverAt = served, time.Now().Add(rediscoverEvery)
		}
		if c.discoveredFor = crds.items; changed {
			c.discoverAt = time.Now().Add(discoveryLag)
		}
	}

	webhooks, _ := c.in.registry.view()
	c.sources.crds = map[schema.GroupResource]*crdRef{}
	for _, ref := range crds.items {
		c.sources.crds[ref.resource] = ref
	}
	c.named = namedResources(webhooks, c.extensions())
	complete, next := c.readDefinitions(ctx)

	resources := c.assemble(c.view().resources)
	c.mu.Lock()
	c.latest = catalogView{resources: resources, webhooks: webhooks, complete: complete, forbidden: crds.forbidden}
	c.mu.Unlock()
	c.in.notify()
	return next
}

// extensions lists the served resources that are not built in.
func (c *catalog) extensions() []schema.GroupResource {
	found := sets.New[schema.GroupResource]()
	for _, r := range c.served {
		if gr := r.GVR.GroupResource(); r.Origin == Aggregated || c.sources.crds[gr] != nil || !isBuiltinGroup(gr.Group) {
			found.Insert(gr)
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b schema.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	})
}

// readDefinitions reads the named CRDs that are new or changed, for one batch's time.
func (c *catalog) readDefinitions(ctx context.Context) (complete bool, next time.Time) {
	maps.DeleteFunc(c.definitions, func(gr schema.GroupResource, _ *definition) bool { return c.sources.crds[gr] == nil })
	var wanted []*crdRef
	for gr, versions := range c.named {
		ref, old := c.sources.crds[gr], c.definitions[gr]
		if ref != nil && (old == nil || old.problem != "" || old.revision != ref.revision || !old.named.IsSuperset(versions)) {
			wanted = append(wanted, ref)
		}
	}

	read, deadline := make([]*definition, len(wanted)), time.Now().Add(readBatch)
	var readers errgroup.Group
	readers.SetLimit(min(runtime.GOMAXPROCS(0)+1, maxReaders))
	for i, ref := range wanted {
		if time.Now().After(deadline) {
			break
		}
		readers.Go(func() (err error) {
			if read[i], err = readDefinition(ctx, c.in.client, ref, c.named[ref.resource]); err == nil {
				return nil
			}
			c.in.failed(ctx, "customresourcedefinitions", err)
			if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
				read[i], err = &definition{problem: "its CRD cannot be read: " + model.Clean(err.Error())}, nil
			}
			return err
		})
	}
	err := readers.Wait()

	complete, next = true, c.discoverAt
	for i, d := range read {
		switch {
		case d == nil && err == nil:
			complete, next = false, time.Now()
		case d == nil:
			complete, next = false, model.Earliest(next, time.Now().Add(retryDelay))
		case d.problem != "":
			next = model.Earliest(next, time.Now().Add(10*retryDelay))
			fallthrough
		default:
			c.definitions[wanted[i].resource] = d
		}
	}
	return complete, next
}
