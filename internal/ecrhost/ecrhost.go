// Package ecrhost recognises the hosts of Amazon's private registries.
package ecrhost

import (
	"regexp"
	"slices"
)

// Host is what the name of an ECR registry says.
type Host struct {
	Account, Region string
	FIPS            bool
}

var pattern = regexp.MustCompile(`^(\d{12})\.dkr[.-]ecr(-fips)?\.([a-z0-9-]+)\.(.+)$`)

// domains are those of AWS's partitions, and their dual-stack forms.
var domains = []string{
	"amazonaws.com", "on.aws", "amazonaws.com.cn", "on.amazonwebservices.com.cn", "amazonaws.eu",
	"c2s.ic.gov", "sc2s.sgov.gov", "cloud.adc-e.uk", "csp.hci.ic.gov",
}

// Parse is not ok for a host that is not ECR's.
func Parse(host string) (_ Host, ok bool) {
	match := pattern.FindStringSubmatch(host)
	if match == nil || !slices.Contains(domains, match[4]) {
		return Host{}, false
	}
	return Host{Account: match[1], Region: match[3], FIPS: match[2] != ""}, true
}

// Is reports whether a host is ECR's.
func Is(host string) bool {
	_, ok := Parse(host)
	return ok
}
