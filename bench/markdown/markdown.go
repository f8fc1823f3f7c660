// Package markdown writes a benchmark's figures as Markdown.
package markdown

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// Page is where the Markdown goes.
type Page struct{ io.Writer }

// Textf writes a paragraph or a heading.
func (p Page) Textf(format string, args ...any) { fmt.Fprintf(p, format+"\n\n", args...) }

// Table writes a table.
func (p Page) Table(header []string, rows [][]string) {
	for _, row := range slices.Concat([][]string{header, slices.Repeat([]string{"---"}, len(header))}, rows) {
		fmt.Fprintf(p, "| %s |\n", strings.Join(row, " | "))
	}
	fmt.Fprintln(p)
}

// Target is a goal with what was measured.
type Target struct {
	Goal, Measured string
	Met            bool
}

// Targets writes a table of targets, if there are any.
func (p Page) Targets(targets []Target) {
	if len(targets) == 0 {
		return
	}
	var rows [][]string
	for _, target := range targets {
		result := "**missed**"
		if target.Met {
			result = "met"
		}
		rows = append(rows, []string{target.Goal, target.Measured, result})
	}
	p.Textf("### Targets")
	p.Table([]string{"Target", "Measured", "Result"}, rows)
}
