package apply

import (
	"strings"
	"testing"
)

func TestGHCRsUsersAreNotSentToASettingThatItLacks(t *testing.T) {
	if advice := deletingAdvice("ghcr.io"); !strings.Contains(advice, "GitHub's API") || strings.Contains(advice, "set ") {
		t.Errorf("for GHCR: %s", advice)
	}
	if advice := deletingAdvice("registry.example"); !strings.Contains(advice, "storage.delete.enabled") {
		t.Errorf("for another host: %s", advice)
	}
}
