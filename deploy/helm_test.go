// Package deploy_test checks the chart and the files rendered from it. What needs a cluster is in e2e.
package deploy_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const chart = "helm/admission-webhook-exporter"

// run returns a program's output. The program sees no kubeconfig.
func run(t *testing.T, stdin, program string, args ...string) (string, error) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(t.TempDir(), "none"))
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, out, &stderr)
	}
	return string(out), nil
}

func helm(t *testing.T, stdin string, args ...string) (string, error) {
	t.Helper()
	path, err := run(t, "", "../scripts/helm.sh")
	if err != nil {
		t.Fatal(err)
	}
	return run(t, stdin, strings.TrimSpace(path), args...)
}

func template(t *testing.T, values string, flags ...string) (string, error) {
	t.Helper()
	return helm(t, values, append([]string{"template", "blue", chart, "--namespace=own", "--kube-version=1.30.0", "--values=-"}, flags...)...)
}

type objects []unstructured.Unstructured

func render(t *testing.T, values string, flags ...string) objects {
	t.Helper()
	out, err := template(t, values, flags...)
	if err != nil {
		t.Fatal(err)
	}
	var all objects
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(out)); ; {
		var content map[string]any
		if err := decoder.Decode(&content); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		if content != nil {
			all = append(all, unstructured.Unstructured{Object: content})
		}
	}
}

// ofKind converts the objects of one kind to T.
func ofKind[T any](t *testing.T, all objects, kind string) []T {
	t.Helper()
	var found []T
	for _, object := range all {
		if object.GetKind() != kind {
			continue
		}
		var typed T
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
			t.Fatal(err)
		}
		found = append(found, typed)
	}
	return found
}

func only[T any](t *testing.T, all objects, kind string) T {
	t.Helper()
	found := ofKind[T](t, all, kind)
	if len(found) != 1 {
		t.Fatalf("the chart rendered %d objects of kind %s, want 1", len(found), kind)
	}
	return found[0]
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s (%v)", pattern, err)
	}
	return paths
}
