package object

import "k8s.io/apimachinery/pkg/runtime/schema"

// Builtin returns samples of a built-in resource, best first, or nil if it has no template.
func Builtin(schema.GroupVersionResource, string) []Sample { return nil }
