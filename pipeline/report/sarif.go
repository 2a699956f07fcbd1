package report

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name    string      `json:"name"`
			Version string      `json:"version,omitempty"`
			Rules   []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Results []sarifResult `json:"results"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifRule struct {
	ID       finding.Code `json:"id"`
	Short    sarifText    `json:"shortDescription"`
	Full     sarifText    `json:"fullDescription"`
	Help     sarifText    `json:"help"`
	Defaults struct {
		Level finding.Severity `json:"level"`
	} `json:"defaultConfiguration"`
}

type sarifResult struct {
	RuleID       finding.Code      `json:"ruleId"`
	Level        string            `json:"level"`
	Message      sarifText         `json:"message"`
	Locations    []sarifLocation   `json:"locations"`
	Fingerprints map[string]string `json:"partialFingerprints"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region sarifRegion `json:"region"`
	} `json:"physicalLocation"`
}

type sarifRegion struct {
	StartLine   int `json:"startLine"`
	StartColumn int `json:"startColumn"`
	EndLine     int `json:"endLine"`
	EndColumn   int `json:"endColumn"`
}

func sarif(r *pipeline.Report, options Options) sarifLog {
	run := sarifRun{Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name = "fixarch"
	driver.Version = options.ToolVersion
	driver.Rules = []sarifRule{}
	for _, a := range alerts(r) {
		// GitHub ignores SARIF's suppressions, and would open an alert for what images.yaml has accepted.
		if a.Accepted != "" {
			continue
		}
		if !slices.ContainsFunc(driver.Rules, func(rule sarifRule) bool { return rule.ID == a.Code }) {
			driver.Rules = append(driver.Rules, ruleFor(a.Code))
		}
		run.Results = append(run.Results, resultFor(a))
	}
	return sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}}
}

func ruleFor(code finding.Code) sarifRule {
	usual := finding.New(code, "", "", "")
	summary := sarifText{cmp.Or(code.Summary(), "The image could not be processed.")}
	rule := sarifRule{
		ID:    code,
		Short: summary,
		Full:  summary,
		Help:  sarifText{cmp.Or(usual.Next, "The message names the cause and the next step.")},
	}
	rule.Defaults.Level = cmp.Or(usual.Severity, finding.Error)
	return rule
}

// messageSyntax is what SARIF reads as links and placeholders.
var messageSyntax = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

// asPath makes a path of an image's reference, or of a workload's name.
var asPath = strings.NewReplacer(":", "/", "@", "/", ", container ", "/", " ", "/")

func resultFor(a alert) sarifResult {
	file, line := a.file, a.line
	// Code scanning wants a file. What no file lists stands in for one.
	if file == "" {
		file, line = strings.TrimLeft(asPath.Replace(a.subject), "./"), max(line, 1)
	}
	uri := url.URL{Path: file}
	if path.IsAbs(file) {
		uri.Scheme = "file"
	}
	var location sarifLocation
	location.Physical.Artifact.URI = uri.String()
	location.Physical.Region = sarifRegion{line, 1, line, 1}
	identity := digest.FromString(fmt.Sprintf("%q", []string{a.subject, string(a.Code), a.Platform, a.Path}))
	result := sarifResult{
		RuleID:       a.Code,
		Level:        string(a.Severity),
		Message:      sarifText{messageSyntax.Replace(a.text())},
		Locations:    []sarifLocation{location},
		Fingerprints: map[string]string{"primaryLocationLineHash": identity.Encoded()[:16] + ":1"},
	}
	if a.Mended {
		result.Level = "note"
	}
	return result
}
