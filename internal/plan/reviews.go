package plan

import (
	"cmp"
	"slices"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/object"
)

// reviews lists requests to post to the webhook directly, one for each object. Those of its
// candidates come first. Beyond them, selectors and conditions are met where possible, but the
// webhook itself never checks them.
func (s *search) reviews(candidates []*Request, targets []target) []*Request {
	var reviews []*Request
	add := func(r *Request) {
		if len(reviews) < maxObjects && !slices.ContainsFunc(reviews, r.SameObject) {
			reviews = append(reviews, r)
		}
	}
	for _, r := range candidates {
		if r.SuitsDirectly(s.webhook) {
			add(r)
		}
	}
	if len(reviews) > 0 {
		return reviews
	}
	for _, t := range targets[:min(len(targets), maxResources)] {
		for _, sample := range s.samples(t) {
			if r := s.review(t, sample); r != nil {
				add(r)
			}
		}
	}
	return reviews
}

func (s *search) review(t target, sample *object.Sample) *Request {
	namespaces := s.namespaces(t)
	if len(namespaces) == 0 && len(s.Namespaces) > 0 {
		namespaces = append(namespaces, s.Namespaces[0].Namespace)
	}
	if len(namespaces) == 0 {
		return nil
	}
	var best *Request
	for _, guess := range s.guesses {
		draft := s.draft(s.webhook, t, sample, guess)
		if draft == nil {
			continue
		}
		r := draft.in(namespaces[0])
		best = cmp.Or(best, r)
		if _, meets := s.matcher.Meets(s.webhook, r.Admission(r.Object())); meets {
			best = r
			break
		}
	}
	if best != nil {
		best, _ = s.intern(best)
	}
	return best
}
