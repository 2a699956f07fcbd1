package e2e

import (
	"os"
	"path/filepath"
	"regexp"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// This file reads the project's guides and examples, whose very lines some tests run.

func projectFile(name string) string {
	return string(Must(os.ReadFile(filepath.Join(rig.Root(), name))))
}

func codeBlocks(page, language string) (all []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		all = append(all, match[1])
	}
	return all
}
