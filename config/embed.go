// Package config holds the manifests that the programs share with users.
package config

import "embed"

// Member holds member/accounts.yaml and member/manager_rights.yaml: what a member needs, in the
// default namespace. Join applies the same objects, so the two ways to onboard cannot differ.
//
//go:embed member/accounts.yaml member/manager_rights.yaml
var Member embed.FS
