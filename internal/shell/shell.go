// Package shell builds commands that are printed to be pasted.
package shell

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Word quotes text for a command that is printed to be pasted. Its result is all printable.
func Word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	var word strings.Builder
	for _, b := range []byte(text) {
		// As \' a quote would end the word in a shell that does not know $'...'.
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&word, `\%03o`, b)
		} else {
			word.WriteByte(b)
		}
	}
	return "$'" + word.String() + "'"
}

// Flag returns a flag with a space before it, or nothing for no value.
func Flag(name, value string) string {
	if value == "" {
		return ""
	}
	return " --" + name + "=" + Word(value)
}

// commandStart ends where flags may begin: kubectl takes none before the name of a plugin.
var commandStart = regexp.MustCompile(`kubectl( fleetauth [a-z-]+)?`)

// WithFlags adds flags to the command in a text. Only the first match counts: a later one is in an argument.
func WithFlags(text, flags string) string {
	at := commandStart.FindStringIndex(text)
	if at == nil {
		return text
	}
	return text[:at[1]] + flags + text[at[1]:]
}

// suggestion matches a command in backquotes, or one that ends a line after a colon or an indent.
var suggestion = regexp.MustCompile("`kubectl [^`\n]*|(?m:(: |^  )kubectl .*$)")

// AppendFlags adds flags to the end of each command that a message suggests.
func AppendFlags(message, flags string) string {
	return suggestion.ReplaceAllStringFunc(message, func(command string) string { return command + flags })
}
