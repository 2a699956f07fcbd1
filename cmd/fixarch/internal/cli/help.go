package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/internal/text"
)

// showHelp prints a command's help in place of cobra's, whose long lines a terminal breaks inside words.
func showHelp(cmd *cobra.Command, _ []string) {
	const defaultWidth, minWidth = 80, 60
	out := cmd.OutOrStdout()
	_, _ = io.WriteString(out, help(cmd, max(cmp.Or(width(out), defaultWidth), minWidth)))
}

func help(cmd *cobra.Command, width int) string {
	const maxProseWidth = 100
	sections := []string{reflow(cmp.Or(cmd.Long, cmd.Short+"."), min(width, maxProseWidth))}
	add := func(title, body string) {
		if body != "" {
			sections = append(sections, title+":\n"+strings.TrimRight(body, "\n"))
		}
	}
	if cmd.HasAvailableSubCommands() {
		add("Usage", "  "+cmd.CommandPath()+" COMMAND [flags]")
	} else {
		add("Usage", "  "+cmd.UseLine())
	}
	add("Examples", examples(cmd.Example, width))
	add("Commands", subcommands(cmd, width))
	add("Flags", cmd.LocalFlags().FlagUsagesWrapped(width))
	add("Global flags", cmd.InheritedFlags().FlagUsagesWrapped(width))
	if cmd.HasAvailableSubCommands() {
		sections = append(sections, fill("Run `"+cmd.CommandPath()+" COMMAND --help` for more.", "", width))
	}
	return strings.Join(sections, "\n\n") + "\n"
}

func subcommands(cmd *cobra.Command, width int) (list string) {
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			name := fmt.Sprintf("  %-*s ", sub.NamePadding(), sub.Name())
			list += name + fill(sub.Short, strings.Repeat(" ", len(name)), width-len(name)) + "\n"
		}
	}
	return list
}

// examples continues a long command with a backslash, so that it can still be pasted.
func examples(text string, width int) (list string) {
	const continued, indent = " \\\n", "      "
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\n")
		for len(line) > width {
			head := line[:width-len(" \\")+1]
			at := max(strings.LastIndex(head, " --"), strings.LastIndex(head, " | "))
			if at <= len(indent) {
				break
			}
			list += line[:at] + continued
			line = indent + line[at+1:]
		}
		list += line + "\n"
	}
	return list
}

// reflow fills each paragraph. An indented one is commands or a table, and stays as it is.
func reflow(text string, width int) string {
	paragraphs := strings.Split(strings.TrimSpace(text), "\n\n")
	for i, paragraph := range paragraphs {
		if strings.TrimLeft(paragraph, " \t") == paragraph {
			paragraphs[i] = fill(paragraph, "", width)
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

// fill breaks prose at spaces into lines of at most width, and puts indent before each but the first.
func fill(prose, indent string, width int) string {
	return strings.Join(text.Wrap(text.Words(prose), width), "\n"+indent)
}

// wrapMessage breaks the lines that a screen would break inside a word, and leaves the others as they are.
func wrapMessage(text string, width int) string {
	const indent = "  "
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if width > 0 && len(line) > width {
			margin := line[:len(line)-len(strings.TrimLeft(line, " "))]
			lines[i] = margin + fill(line, margin+indent, width-len(margin+indent))
		}
	}
	return strings.Join(lines, "\n")
}
