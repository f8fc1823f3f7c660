package direct

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"

	"k8s.io/utils/lru"
)

// parsedBundles spares each probe the parsing of its caBundle, which can hold a hundred certificates.
var parsedBundles = lru.New(256)

func rootsOf(bundle []byte) (*x509.CertPool, error) {
	key := sha256.Sum256(bundle)
	if roots, ok := parsedBundles.Get(key); ok {
		return roots.(*x509.CertPool), nil
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bundle) {
		return nil, errors.New("unable to load root certificates: caBundle holds no PEM certificate")
	}
	parsedBundles.Add(key, roots)
	return roots, nil
}
