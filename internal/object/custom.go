package object

import (
	"errors"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Custom returns samples of one version of a CRD, best first.
func Custom(*apiextensionsv1.CustomResourceDefinition, string) ([]Sample, error) {
	return nil, errors.ErrUnsupported
}
