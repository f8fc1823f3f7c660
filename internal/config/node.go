package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The file is decoded from YAML nodes, not into structs, so that every error has a line.

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// describe says what stands where something else was expected.
func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "empty"
	}
	return fmt.Sprintf("%.60q", n.Value)
}

type pair struct{ key, value *yaml.Node }

// pairs lists a mapping's keys and values, those merged in with << included.
func pairs(n *yaml.Node, what string) ([]pair, error) {
	if isNull(n) {
		return nil, nil
	}
	if n.Kind != yaml.MappingNode {
		return nil, errorAt(n, "%s must be a mapping of keys to values, but is %s", what, describe(n))
	}
	var all []pair
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		if key.Kind != yaml.ScalarNode {
			return nil, errorAt(key, "a key of %s must be text, but is %s", what, describe(key))
		}
		if line, ok := lines[key.Value]; ok {
			return nil, errorAt(key, "duplicate key %q, first given on line %d", key.Value, line)
		}
		lines[key.Value] = key.Line
		switch {
		case key.ShortTag() != "!!merge":
			all = append(all, pair{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, source := range merged {
		inherited, err := pairs(resolve(source), "the value of <<")
		if err != nil {
			return nil, err
		}
		for _, p := range inherited {
			if _, overridden := lines[p.key.Value]; !overridden {
				lines[p.key.Value] = p.key.Line
				all = append(all, p)
			}
		}
	}
	return all, nil
}

// fields maps each key that a mapping may have to the function that reads its value.
type fields map[string]func(*yaml.Node) error

// into makes a field that stores what read returns.
func into[T any](target *T, read func(*yaml.Node) (T, error)) func(*yaml.Node) error {
	return func(n *yaml.Node) (err error) {
		*target, err = read(n)
		return err
	}
}

func (f fields) decode(n *yaml.Node, what string) error {
	all, err := pairs(n, what)
	if err != nil {
		return err
	}
	for _, p := range all {
		read, ok := f[p.key.Value]
		if !ok {
			return errorAt(p.key, "unknown key %q in %s; %s", p.key.Value, what, suggest(p.key.Value, slices.Sorted(maps.Keys(f))))
		}
		if isNull(p.value) {
			continue
		}
		if err := read(p.value); err != nil {
			return err
		}
	}
	return nil
}

// listOf makes a reader of lists. What it returns is not nil, even for an empty list.
func listOf[T any](what string, read func(*yaml.Node) (T, error)) func(*yaml.Node) ([]T, error) {
	return func(n *yaml.Node) ([]T, error) {
		if n.Kind != yaml.SequenceNode {
			return nil, errorAt(n, "%s must be a list, but is %s", what, describe(n))
		}
		list := make([]T, len(n.Content))
		for i, item := range n.Content {
			var err error
			if list[i], err = read(resolve(item)); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
}

// text returns a scalar as it was written, so that an unquoted 1.10 stays "1.10".
func text(n *yaml.Node, what string) (string, error) {
	if n.Kind != yaml.ScalarNode {
		return "", errorAt(n, "%s must be a single value, but is %s", what, describe(n))
	}
	if isNull(n) {
		return "", nil
	}
	return n.Value, nil
}

// jsonValue converts a node to the types that an unstructured object may hold.
func jsonValue(n *yaml.Node) (any, error) {
	switch n.Kind {
	case yaml.SequenceNode:
		return listOf("a list", jsonValue)(n)
	case yaml.MappingNode:
		all, err := pairs(n, "object")
		if err != nil {
			return nil, err
		}
		object := make(map[string]any, len(all))
		for _, p := range all {
			if object[p.key.Value], err = jsonValue(p.value); err != nil {
				return nil, err
			}
		}
		return object, nil
	default:
		return jsonScalar(n)
	}
}

func jsonScalar(n *yaml.Node) (any, error) {
	var value any
	if err := n.Decode(&value); err != nil {
		return nil, errorAt(n, "%s", yamlPrefix.ReplaceAllString(err.Error(), ""))
	}
	switch v := value.(type) {
	case nil, bool, int64:
		return v, nil
	case int:
		return int64(v), nil
	case uint64:
		return nil, errorAt(n, "the number %s is too large; put quotes around it if it is text", n.Value)
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return nil, errorAt(n, "JSON has no number %s; put quotes around it if it is text", n.Value)
		}
		return v, nil
	}
	return n.Value, nil // dates too
}

// suggest names the choice that a mistyped word is near to, or else all of them.
func suggest[T ~string](word string, choices []T) string {
	fold := strings.NewReplacer("_", "", "-", "")
	word = fold.Replace(strings.ToLower(word))
	best, nearest := "", min(3, len(word)/2+1)
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
		if d := editDistance(word, fold.Replace(names[i])); d < nearest {
			best, nearest = names[i], d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of " + strings.Join(names, ", ")
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
