package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// maxPatchFiles is how many foreign files are worth listing. An image with more needs a recipe.
const maxPatchFiles = 12

const pasteAdvice = "To patch it, add these lines to its entry in images.yaml, and fill in any words in capitals."

var patchableCodes = []finding.Code{
	finding.WrongBinary, finding.MixedBinaries, finding.LoaderMissing, finding.LibraryMissing,
	finding.LibraryTooOld, finding.ForeignModule, finding.UserUnknown, finding.MissingPlatform,
	finding.EntrypointMissing,
}

// adviser writes the lines of a patch for a child.
type adviser struct{ *judgement }

// advise gives the findings that a patch can repair their lines. sibling is nil if the image has no healthy platform.
func (j adviser) advise(sibling *judgement) {
	if !j.broken || !j.isPatchable(sibling) {
		return
	}
	original := j
	files := slices.Concat(j.decisive, j.foreignStarts())
	if j.absent {
		original = adviser{sibling}
		files = sibling.Evidence.native()
	}
	baseEnd := original.foreignBase(j.Platform)
	onlyTheBase := baseEnd >= 0 && slices.ContainsFunc(j.decisive, fits(j.Platform))
	if onlyTheBase {
		j.reportAsBase(baseEnd)
	}
	lines := original.patchLines(j.Platform, files, baseEnd)
	for i := range j.Findings {
		f := &j.Findings[i]
		if lines == "" || !f.Counts() || !slices.Contains(patchableCodes, f.Code) {
			continue
		}
		f.Patch = lines
		switch {
		case j.absent:
			f.Next += " A patch can also make it from " + sibling.Platform.String() + ". " + pasteAdvice
		case onlyTheBase:
			f.Next = "The base image is for another platform: swap it for the right one. " + pasteAdvice
		default:
			f.Next += " " + pasteAdvice
		}
	}
}

// foreignStarts are the files that may be started and have an error for being foreign.
func (j adviser) foreignStarts() (files []File) {
	for _, f := range j.Evidence.Summary.Files {
		if f.MayStart && (j.counts(finding.WrongBinary, f.Path) || j.counts(finding.MixedBinaries, f.Path)) {
			files = append(files, f.File)
		}
	}
	return files
}

func (e Evidence) native() []File { return slices.Concat(e.Startup, e.OnPath, e.Elsewhere) }

// systemFile matches the shell, the loader and the C library, which come with a base image.
var systemFile = regexp.MustCompile(`^(sh|busybox|ld-.*\.so.*|ld64\.so.*|libc\.so.*)$`)

// foreignBase gives the last layer of a base that is for another platform, or -1. That is a lower
// layer with a foreign shell or C library, where nothing in it or under it is right.
func (j adviser) foreignBase(platform platforms.Platform) int {
	files := j.Evidence.native()
	baseEnd := -1
	for _, f := range foreignTo(platform, files) {
		if systemFile.MatchString(path.Base(f.Path)) && (baseEnd < 0 || f.Layer < baseEnd) {
			baseEnd = f.Layer
		}
	}
	isRight := func(f File) bool { return f.Layer <= baseEnd && platform.Runs(f.Platform) }
	if baseEnd+1 >= len(j.Config.RootFS.DiffIDs) || slices.ContainsFunc(files, isRight) {
		return -1
	}
	return baseEnd
}

// reportAsBase makes one finding of those about the base's files.
func (j adviser) reportAsBase(baseEnd int) {
	var findings []finding.Finding
	reported := false
	for _, f := range j.Findings {
		isInBase := func(file File) bool { return file.Path == f.Path && file.Layer <= baseEnd }
		at := slices.IndexFunc(j.decisive, isInBase)
		if at >= 0 && f.Counts() && (f.Code == finding.MixedBinaries || f.Code == finding.WrongBinary) {
			if reported {
				continue
			}
			reported = true
			f.Message = fmt.Sprintf("the base image, with %s, is built for %s, in an image for %s",
				f.Path, j.decisive[at].Platform, j.Platform)
		}
		findings = append(findings, f)
	}
	j.Findings = findings
}

// patchLines gives a `patch` for the user to paste into images.yaml, or "" if it would be too long or have nothing
// to do. baseEnd is as foreignBase gives it.
func (j adviser) patchLines(platform platforms.Platform, files []File, baseEnd int) string {
	var entries []string
	for _, f := range foreignTo(platform, files) {
		if f.Layer > baseEnd {
			entries = append(entries, yamlText(f.Path)+": "+j.sourceFor(f))
		}
	}
	// The right base brings the loader, the usual libraries and the usual users.
	if baseEnd < 0 {
		entries = append(entries, j.linesForFindings()...)
	}
	entries = filter.SortedSet(entries)
	lines := []string{"patch:"}
	base := yamlText(cmp.Or(j.BaseName, j.Config.Process.Labels[ocispec.AnnotationBaseImageName], "BASE-IMAGE"))
	if baseEnd >= 0 {
		lines = append(lines, "  base: "+base)
	} else if j.counts(finding.LibraryTooOld, "") && len(j.Config.RootFS.DiffIDs) > 1 {
		lines = append(lines, "  base: {from: "+base+", to: NEWER-BASE-IMAGE}")
	}
	switch {
	case len(entries) > maxPatchFiles && baseEnd >= 0:
		lines = append(lines, fmt.Sprintf("  # It must also hold the %d foreign files of higher layers.", len(entries)))
	case len(entries) > maxPatchFiles, len(entries) == 0 && len(lines) == 1:
		return ""
	case len(entries) > 0:
		lines = append(lines, "  files:", "    "+strings.Join(entries, "\n    "))
	}
	return strings.Join(lines, "\n")
}

// linesForFindings name the files that start-up lacks.
func (j adviser) linesForFindings() (entries []string) {
	for _, f := range j.Findings {
		if f.Counts() && f.Code == finding.ForeignModule {
			entries = append(entries, yamlText(f.Path)+": "+fromImage)
		}
	}
	for _, p := range j.problems {
		switch {
		case p.Code == finding.EntrypointMissing && j.counts(p.Code, p.Path):
			entries = append(entries, yamlText(cmp.Or(p.pathOnSibling, whereToAdd(p.Path)))+addedFromImage)
		case p.Needs == "" || !j.counts(p.Code, p.Path):
		case p.Code == finding.UserUnknown:
			entries = append(entries, yamlText(p.Path)+": {file: FILE, add: true}")
		case p.Code == finding.LibraryTooOld:
		case path.IsAbs(p.Needs):
			entries = append(entries, yamlText(p.Needs)+": "+fromImage)
		case p.Code == finding.LoaderMissing:
			entries = append(entries, yamlText(whereToAdd(p.Needs))+addedFromImage)
		default: // the loaders of glibc and musl both look here
			entries = append(entries, yamlText("/usr/lib/"+p.Needs)+": "+fromImage)
		}
	}
	return entries
}

// whereToAdd is a path under which a command will be found.
func whereToAdd(command string) string {
	if path.IsAbs(command) {
		return command
	}
	return "/usr/bin/" + path.Base(command)
}

const fromImage, addedFromImage = "{image: IMAGE, path: PATH}", ": {image: IMAGE, path: PATH, add: true}"

var plainText = regexp.MustCompile(`^[\w/][\w./+:@-]*[\w/]$`)

func (j adviser) sourceFor(f File) string {
	program := f.Go
	if program == nil {
		return fromImage
	}
	commit := cmp.Or(program.Commit, j.Config.Process.Labels[ocispec.AnnotationRevision])
	module := "a Go program"
	if plainText.MatchString(program.Module) {
		module = program.Module
	}
	switch {
	case plainText.MatchString(program.Version):
		return "go  # " + module + "@" + program.Version
	case plainText.MatchString(commit):
		return "go  # " + module + " at commit " + commit
	}
	return `{go: {source: "GIT-URL#TAG"}}  # ` + module + ", which records no commit"
}

// yamlText keeps a name from an image one value, in which images.yaml expands no variable.
func yamlText(text string) string {
	if plainText.MatchString(text) {
		return text
	}
	return strings.ReplaceAll(strconv.QuoteToASCII(text), "${", "$${")
}

// IsStartFailure reports whether a code means that the image's own content keeps it from starting.
func IsStartFailure(code finding.Code) bool { return slices.Contains(startFailures, code) }

var startFailures = []finding.Code{
	finding.WrongBinary, finding.MixedBinaries, finding.LoaderMissing, finding.NotExecutable, finding.LibraryMissing,
	finding.LibraryTooOld, finding.ForeignModule, finding.UserUnknown, finding.DiffIDMismatch,
	finding.EntrypointMissing, finding.BadLayer,
}
