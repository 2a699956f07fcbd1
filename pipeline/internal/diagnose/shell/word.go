package shell

import (
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
)

// The marks in a reading. Paths do not have these bytes.
const (
	// Hole stands for text that is not known.
	Hole = "\x00"
	// Star stands for the * of a glob, which takes each file that it matches.
	Star = "\x01"
	// between separates the readings of one word.
	between = "\x02"
)

// The limits on one word. Past them it is not known, or has a Hole.
const (
	maxWordBytes    = 32 << 10
	maxReadings     = 16
	maxReadingBytes = 256
)

// Word is an argument, or the value of a variable. Its zero value is one word of which nothing is known.
type Word struct {
	Text  string
	Known bool
	// Many marks an unknown word that stands for any number of words.
	Many bool
	// overridable marks a value that comes from the environment. No branch is
	// decided on it, since images expect their users to set variables.
	overridable bool
	// readings has what an unknown word may be, each after a separator. As one string, it keeps words comparable.
	readings string
}

// Literal is a known word.
func Literal(text string) Word { return Word{Text: text, Known: true} }

// Literals makes known words.
func Literals(texts ...string) []Word { return filter.Map(texts, Literal) }

// Reading is an unknown word with one reading, in which a Hole stands for what is not known.
func Reading(text string) Word { return oneOf(text) }

// oneOf is an unknown word with the given readings.
func oneOf(readings ...string) Word {
	if len(readings) > maxReadings {
		readings = filter.Distinct(readings)
	}
	if len(readings) > maxReadings {
		readings = append(readings[:maxReadings-1], Hole)
	}
	for i, reading := range readings {
		if len(reading) > maxReadingBytes {
			reading = reading[:maxReadingBytes-1] + Hole
		}
		readings[i] = strings.ReplaceAll(reading, Hole+Hole, Hole)
	}
	all := between + strings.Join(filter.Distinct(readings), between)
	if all == between+Hole {
		return Word{}
	}
	return Word{readings: all}
}

// Readings lists the texts that the word may have. There is at least one.
func (w Word) Readings() []string {
	switch {
	case w.Known:
		return []string{w.Text}
	case w.readings == "":
		return []string{Hole}
	}
	return strings.Split(w.readings, between)[1:]
}

// IsExact reports whether a reading has no Hole and no Star.
func IsExact(reading string) bool { return !strings.ContainsAny(reading, Hole+Star) }

// Either is a word that may be any of the given ones.
func Either(words ...Word) Word {
	var readings []string
	for _, word := range words {
		readings = append(readings, word.Readings()...)
	}
	if len(readings) == 0 {
		return Word{}
	}
	return oneOf(readings...)
}

// transformed is an unknown word whose readings are those of w, after a change.
func (w Word) transformed(change func(reading string) string) Word {
	return oneOf(filter.Map(w.Readings(), change)...)
}

func concatenate(a, b Word) Word {
	switch {
	case a.Known && b.Known && len(a.Text)+len(b.Text) <= maxWordBytes:
		return Word{Text: a.Text + b.Text, Known: true, overridable: a.overridable || b.overridable}
	case a.is(""):
		return Word{readings: b.readings}
	}
	// If there are too many, all beginnings are kept, since that is where a program's name stands.
	var readings []string
	starts := a.Readings()
	cut := func(reading string) string { return reading[:min(len(reading), maxReadingBytes+1)] }
	for _, end := range b.Readings() {
		for _, start := range starts {
			readings = append(readings, cut(start)+cut(end))
		}
		if len(readings) > maxReadings {
			break
		}
	}
	return oneOf(readings...)
}

// joined puts spaces between words.
func joined(words []Word) Word {
	text := Literal("")
	for i, word := range words {
		if i > 0 {
			text = concatenate(text, Literal(" "))
		}
		text = concatenate(text, word)
	}
	return text
}

// many is a list of unknown length, whose words are those of a value's readings.
func many(value Word) []Word {
	word := Either(value)
	word.Many = true
	return []Word{word}
}

// countable reports whether each word is just one.
func countable(words []Word) bool {
	return !slices.ContainsFunc(words, func(w Word) bool { return w.Many })
}

// Alternatives lists the commands that one with an unknown first word may be. The first word of each is
// known, or has one reading with a mark in it.
func Alternatives(command []Word) (commands [][]Word) {
	for len(command) > 0 && len(commands) < maxReadings {
		first, rest := command[0], command[1:]
		if first.Known {
			return append(commands, command)
		}
		mayVanish := false
		for _, reading := range first.Readings() {
			words := filter.Map(strings.Fields(reading), wordOf)
			if len(words) > 0 {
				commands = append(commands, append(words, rest...))
			}
			mayVanish = mayVanish || len(words) == 0
		}
		if !mayVanish {
			break
		}
		command = rest
	}
	return commands
}

func wordOf(reading string) Word {
	if IsExact(reading) {
		return Word{Text: reading, Known: true, overridable: true}
	}
	return oneOf(reading)
}

// isTakenApart reports whether a word is as Alternatives leaves it.
func (w Word) isTakenApart() bool {
	readings := w.Readings()
	return len(readings) == 1 && !IsExact(readings[0]) && slices.Equal(strings.Fields(readings[0]), readings)
}
