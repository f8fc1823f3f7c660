package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

const (
	formatVersion = "1"
	minInterval   = 100 * time.Millisecond
)

func (c *Config) decode(root *yaml.Node) error {
	// The version goes first: a later format's new keys are no typing mistakes.
	all, err := pairs(root, "the file")
	if err != nil {
		return err
	}
	for _, p := range all {
		if p.key.Value == "version" && !isNull(p.value) && p.value.Value != formatVersion {
			return errorAt(p.value, "version is %s, but this release reads only version %s", describe(p.value), formatVersion)
		}
	}
	return fields{
		"version":     func(*yaml.Node) error { return nil },
		"include":     into(&c.include, listOf("include", readPattern)),
		"exclude":     into(&c.exclude, listOf("exclude", readPattern)),
		"labels":      into(&c.Labels, readLabels),
		"annotations": into(&c.Annotations, readAnnotations),
		"webhooks":    into(&c.entries, listOf("webhooks", readEntry)),
	}.decode(root, "the file")
}

func readEntry(n *yaml.Node) (entry, error) {
	var e entry
	err := fields{
		"name":           into(&e.name, readPattern),
		"namespace":      into(&e.namespace, readNamespace),
		"interval":       into(&e.interval, readInterval),
		"bursts":         into(&e.bursts, readBursts),
		"accepted_risks": into(&e.risks, listOf("accepted_risks", readRisk)),
		"object":         into(&e.object, readObject),
	}.decode(n, "an entry of webhooks")
	if err == nil && e.name.Regexp == nil {
		err = errorAt(n, "an entry of webhooks needs a name")
	}
	return e, err
}

var (
	notInName = regexp.MustCompile(`[^\w.:/*?-]`)
	wildcards = strings.NewReplacer(".", `\.`, "*", ".*", "?", ".")
)

func readPattern(n *yaml.Node) (pattern, error) {
	glob, err := text(n, "a name pattern")
	if err != nil {
		return pattern{}, err
	}
	if glob == "" {
		return pattern{}, errorAt(n, `a name pattern is empty; "*" matches every webhook`)
	}
	// A regular expression, or two names in one string, would exclude nothing and say nothing.
	if bad := notInName.FindString(glob); bad != "" {
		return pattern{}, errorAt(n, "the pattern %s can match no name because of %q; a pattern is one name, with * and ? as wildcards", describe(n), bad)
	}
	compiled, err := regexp.Compile("(?i)^" + wildcards.Replace(glob) + "$")
	if err != nil {
		return pattern{}, errorAt(n, "the pattern %s is too long", describe(n))
	}
	return pattern{compiled}, nil
}

func readLabels(n *yaml.Node) (map[string]string, error) {
	return readStrings(n, "label", validation.IsQualifiedName, validation.IsValidLabelValue)
}

func readAnnotations(n *yaml.Node) (map[string]string, error) {
	checkKey := func(key string) []string { return validation.IsQualifiedName(strings.ToLower(key)) }
	annotations, err := readStrings(n, "annotation", checkKey, func(string) []string { return nil })
	if err != nil {
		return nil, err
	}
	if err := apivalidation.ValidateAnnotationsSize(annotations); err != nil {
		return nil, errorAt(n, "%v", err)
	}
	return annotations, nil
}

func readStrings(n *yaml.Node, what string, checkKey, checkValue func(string) []string) (map[string]string, error) {
	all, err := pairs(n, what+"s")
	if err != nil {
		return nil, err
	}
	values := make(map[string]string, len(all))
	for _, p := range all {
		if problems := checkKey(p.key.Value); len(problems) > 0 {
			return nil, errorAt(p.key, "invalid %s key %q: %s", what, p.key.Value, brief(problems))
		}
		value, err := text(p.value, "the "+what+" "+p.key.Value)
		if err != nil {
			return nil, err
		}
		if problems := checkValue(value); len(problems) > 0 {
			return nil, errorAt(p.value, "invalid value %s for the %s %s: %s", describe(p.value), what, p.key.Value, brief(problems))
		}
		values[p.key.Value] = value
	}
	return values, nil
}

// brief gives the first of apimachinery's complaints, without its examples and regular expression.
func brief(problems []string) string {
	first, _, _ := strings.Cut(problems[0], " (e.g. ")
	return first
}

func readNamespace(n *yaml.Node) (string, error) {
	name, err := text(n, "namespace")
	if err != nil {
		return "", err
	}
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return "", errorAt(n, "invalid namespace %s: %s", describe(n), brief(problems))
	}
	return name, nil
}

func readInterval(n *yaml.Node) (time.Duration, error) {
	interval, err := time.ParseDuration(n.Value)
	if err != nil {
		return 0, errorAt(n, "interval must be a duration such as 30s, 5m or 1h, but is %s", describe(n))
	}
	if interval < minInterval {
		return 0, errorAt(n, "interval must be at least %s, but is %s", minInterval, n.Value)
	}
	return interval, nil
}

func readBursts(n *yaml.Node) (*bool, error) {
	var on bool
	if n.Decode(&on) != nil {
		return nil, errorAt(n, "bursts must be true or false, without quotes, but is %s", describe(n))
	}
	return &on, nil
}

func readRisk(n *yaml.Node) (model.Risk, error) {
	name, err := text(n, "a risk")
	if err != nil {
		return "", err
	}
	if !slices.Contains(model.Risks(), model.Risk(name)) {
		return "", errorAt(n, "unknown risk %q; %s", name, suggest(name, model.Risks()))
	}
	return model.Risk(name), nil
}

func readObject(n *yaml.Node) (map[string]any, error) {
	value, err := jsonValue(n)
	if err != nil {
		return nil, err
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, errorAt(n, "object must be a mapping with apiVersion and kind, but is %s", describe(n))
	}
	apiVersion, _ := object["apiVersion"].(string)
	if version, err := schema.ParseGroupVersion(apiVersion); err != nil || version.Version == "" {
		return nil, errorAt(n, "object needs an apiVersion such as v1 or apps/v1")
	}
	if kind, _ := object["kind"].(string); kind == "" {
		return nil, errorAt(n, "object needs a kind such as ConfigMap")
	}
	if _, ok := object["metadata"].(map[string]any); !ok && object["metadata"] != nil {
		return nil, errorAt(n, "the metadata of object must be a mapping")
	}
	return object, nil
}
