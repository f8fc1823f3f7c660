package config

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/admissionwebhookexporter/admission-webhook-exporter/internal/model"
)

const (
	maxFileBytes = 1 << 20
	// maxExpandedBytes bounds the document once its aliases are written out.
	maxExpandedBytes = 2 * maxFileBytes
)

// Load reads a configuration file. An error is one line: "file:line: cause".
func Load(path string) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, data)
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fileError(path, err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: the file is larger than 1 MiB", path)
	}
	return data, nil
}

// fileError names the path once.
func fileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}

func parse(path string, data []byte) (*Config, error) {
	c := &Config{digest: sha256.Sum256(data)}
	if err := c.decodeFile(data); err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	return c, nil
}

func (c *Config) decodeFile(data []byte) error {
	roots, err := documents(data)
	switch {
	case err != nil:
		return syntaxError(data, err)
	case len(roots) == 0:
		return nil
	case len(roots) > 1:
		return errorAt(roots[1], "a second YAML document starts here; put all settings in one")
	}
	if _, err := expandedSize(roots[0], map[*yaml.Node]int{}); err != nil {
		return err
	}
	return c.decode(roots[0])
}

// documents returns the root of each document that is not empty.
func documents(data []byte) (roots []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && !isNull(document.Content[0]) {
			roots = append(roots, document.Content[0])
		}
	}
}

var yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxError places a YAML error. The parser names the start of the enclosing block, or no line at
// all, so this looks for the first line that brings the error about.
func syntaxError(data []byte, err error) error {
	lines := bytes.SplitAfter(data, []byte("\n"))
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, shorter := documents(bytes.Join(lines[:i+1], nil))
		return shorter != nil && shorter.Error() == err.Error()
	})
	cause := yamlPrefix.ReplaceAllString(err.Error(), "")
	nbsp := slices.IndexFunc(lines, func(line []byte) bool { return bytes.ContainsRune(line, '\u00a0') })
	switch {
	case bytes.Contains(lines[i], []byte("*")) && (strings.HasPrefix(cause, "unknown anchor") || strings.Contains(cause, "alphabetic or numeric")):
		cause += "; put quotes around a pattern that starts with *"
	case bytes.HasPrefix(bytes.TrimLeft(lines[i], " "), []byte("\t")):
		cause += "; indent with spaces, not tabs"
	case bytes.HasPrefix(lines[i], []byte("```")):
		cause += "; remove the Markdown fence"
	case nbsp >= 0 && nbsp <= i:
		cause += fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", nbsp+1)
	}
	return errorAt(&yaml.Node{Line: i + 1}, "%s", cause)
}

// expandedSize measures a node with its aliases written out, without writing them out.
func expandedSize(n *yaml.Node, anchors map[*yaml.Node]int) (int, error) {
	if n.Kind == yaml.AliasNode {
		// An anchor comes before its aliases, so it has been measured unless the alias is inside it.
		size, ok := anchors[n.Alias]
		if !ok {
			return 0, errorAt(n, "the alias *%s must follow the whole of its anchor's value", n.Value)
		}
		return size, nil
	}
	size := 1 + len(n.Value)
	for _, child := range n.Content {
		childSize, err := expandedSize(child, anchors)
		if err != nil {
			return 0, err
		}
		if size += childSize; size > maxExpandedBytes {
			return 0, errorAt(child, "aliases expand the file to more than 2 MiB")
		}
	}
	if n.Anchor != "" {
		anchors[n] = size
	}
	return size, nil
}

// errorAt gives "line: cause", to follow the file's name.
func errorAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%d: %s", n.Line, model.Clean(fmt.Sprintf(format, args...)))
}
