package clients

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/fixarch/fixarch/internal/filter"
)

// table is TOML of any shape, as another program's config has.
type table = map[string]any

// setting is a text under a key of a table.
type setting struct {
	table      []string
	key, value string
}

// mergeContainerd puts the mirror's settings into a node's config.toml, as its version spells them.
func mergeContainerd(existing []byte, pause string) (merged []byte, notes []string, err error) {
	file := table{}
	if err := toml.Unmarshal(existing, &file); err != nil {
		return nil, nil, fmt.Errorf("it is not TOML: %w", err)
	}
	var settings []setting
	for _, plugin := range pluginsOf(file) {
		registry := tableAt(file, "plugins", plugin, "registry")
		if len(tableAt(registry, "mirrors")) > 0 || hasTLS(tableAt(registry, "configs")) {
			return nil, nil, fmt.Errorf("it has registry.mirrors or a registry's tls, which containerd refuses beside "+
				"config_path: move them to %s", certsFolder)
		}
		sandbox := setting{[]string{"plugins", plugin}, "sandbox_image", pause}
		if plugin == plugin3 {
			sandbox = setting{[]string{"plugins", plugin, "pinned_images"}, "sandbox", pause}
		}
		hosts := setting{[]string{"plugins", plugin, "registry"}, "config_path", certsFolder}
		settings = append(settings, sandbox, hosts)
	}
	disabled, _ := file["disabled_plugins"].([]any)
	if slices.Contains(disabled, "cri") || slices.Contains(disabled, plugin2) {
		notes = append(notes, "its disabled_plugins has CRI, which the kubelet needs: take that out")
	}
	lines := strings.SplitAfter(string(existing), "\n")
	for _, s := range settings {
		old, _ := tableAt(file, s.table...)[s.key].(string)
		isListed := s.key == "config_path" && slices.Contains(strings.Split(old, ":"), s.value)
		if s.value == "" || s.value == old || isListed {
			continue
		}
		if old != "" {
			notes = append(notes, fmt.Sprintf("its %s was %q, and is now %q", s.key, old, s.value))
		}
		s.applyTo(file)
		lines = s.writeIn(lines)
	}
	// The text is kept, with its comments, unless it spells its tables in a way that writeIn does not follow.
	merged, edited := []byte(strings.Join(lines, "")), table{}
	if toml.Unmarshal(merged, &edited) == nil && reflect.DeepEqual(edited, file) {
		return merged, notes, nil
	}
	merged, err = toml.Marshal(file)
	return merged, append(notes, "it is written anew, without its comments"), err
}

// pluginsOf gives the plugin that has a config's image settings, and that of version 3 if an older file names it too.
func pluginsOf(file table) []string {
	version, _ := file["version"].(int64)
	plugin := "cri"
	switch {
	case version >= 3:
		return []string{plugin3}
	case version == 2:
		plugin = plugin2
	}
	if tableAt(file, "plugins", plugin3) != nil {
		return []string{plugin, plugin3}
	}
	return []string{plugin}
}

func tableAt(t table, keys ...string) table {
	for _, key := range keys {
		t, _ = t[key].(table)
	}
	return t
}

func hasTLS(hosts table) bool {
	for host := range hosts {
		if tableAt(hosts, host, "tls") != nil {
			return true
		}
	}
	return false
}

func (s setting) applyTo(t table) {
	for _, key := range s.table {
		if tableAt(t, key) == nil {
			t[key] = table{}
		}
		t = tableAt(t, key)
	}
	t[s.key] = s.value
}

// writeIn sets the key under its table's heading, which it adds at the end if there is none.
func (s setting) writeIn(lines []string) []string {
	assignment := fmt.Sprintf("%s = %q\n", s.key, s.value)
	at := slices.IndexFunc(lines, s.isHeading)
	if at < 0 {
		keys := filter.Map(s.table, func(key string) string {
			if strings.Contains(key, ".") {
				return `"` + key + `"`
			}
			return key
		})
		return append(lines, "\n", "["+strings.Join(keys, ".")+"]\n", "  "+assignment)
	}
	marginOf := func(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }
	for i := at + 1; i < len(lines) && !strings.HasPrefix(strings.TrimSpace(lines[i]), "["); i++ {
		if key, _, _ := strings.Cut(lines[i], "="); strings.TrimSpace(key) == s.key {
			lines[i] = marginOf(lines[i]) + assignment
			return lines
		}
	}
	lines[at] = strings.TrimSuffix(lines[at], "\n") + "\n"
	return slices.Insert(lines, at+1, marginOf(lines[at])+"  "+assignment)
}

func (s setting) isHeading(line string) bool {
	heading := table{}
	if !strings.HasPrefix(strings.TrimSpace(line), "[") || toml.Unmarshal([]byte(line), &heading) != nil {
		return false
	}
	own := tableAt(heading, s.table...)
	return own != nil && len(own) == 0
}
