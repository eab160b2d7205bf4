package cli

import (
	"fmt"
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes text for a command that is printed to be pasted. Its result is all printable.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	if !strings.ContainsFunc(text, hidden) {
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

// flagWord returns a flag with a space before it, or nothing for no value.
func flagWord(name, value string) string {
	if value == "" {
		return ""
	}
	return " --" + name + "=" + shellWord(value)
}

// hubWords returns the flags that lead a printed command to the hub that this one reached.
func (p *plugin) hubWords(hub *server) string {
	address := *p.hubFlags.APIServer
	// They differ in a context that leads through the gateway, where kubectl would reach the member.
	if config, err := p.hubFlags.ToRESTConfig(); err != nil || config.Host != hub.config.Host {
		address = hub.config.Host
	}
	return flagWord("kubeconfig", *p.hubFlags.KubeConfig) + flagWord("context", *p.hubFlags.Context) + flagWord("server", address)
}

// commandStart ends where flags may begin: kubectl takes none before the name of a plugin.
var commandStart = regexp.MustCompile(`kubectl( fleetauth [a-z-]+)?`)

// withFlags adds flags to the command in a text. Only the first match counts: a later one is in an argument.
func withFlags(text, flags string) string {
	at := commandStart.FindStringIndex(text)
	if at == nil {
		return text
	}
	return text[:at[1]] + flags + text[at[1]:]
}
