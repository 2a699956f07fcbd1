// Package text turns bytes into text, keeps the text of strangers harmless, and words things for people.
package text
