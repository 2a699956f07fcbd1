package pods

import (
	"slices"
	"strconv"

	"github.com/fixarch/fixarch/internal/document"
)

// mountsIn lists where a container mounts any volume, and where one of those that are named.
func mountsIn(container *document.Node, named map[string]bool) (all, ofNamed []string) {
	for _, mount := range container.Get("volumeMounts").List() {
		target := mount.Get("mountPath").Text()
		if target == "" {
			continue
		}
		all = append(all, target)
		if named[mount.Get("name").Text()] {
			ofNamed = append(ofNamed, target)
		}
	}
	return all, ofNamed
}

// withoutExec names the volumes of a pod whose files the kubelet writes, and gives no execute permission.
func withoutExec(spec *document.Node) map[string]bool {
	names := map[string]bool{}
	for _, volume := range spec.Get("volumes").List() {
		for _, kind := range []string{"configMap", "secret", "projected", "downwardAPI"} {
			if source := volume.Get(kind); source != nil && !mayExecute(source) {
				names[volume.Get("name").Text()] = true
			}
		}
	}
	return names
}

// mayExecute reports whether a volume's source gives any of its files that permission. The default is 0644.
func mayExecute(source *document.Node) bool {
	modes := []*document.Node{source.Get("defaultMode")}
	holders := []*document.Node{source}
	for _, projected := range source.Get("sources").List() {
		for _, pair := range projected.Pairs {
			holders = append(holders, pair.Value)
		}
	}
	for _, holder := range holders {
		for _, item := range holder.Get("items").List() {
			modes = append(modes, item.Get("mode"))
		}
	}
	return slices.ContainsFunc(modes, func(mode *document.Node) bool {
		bits, err := strconv.ParseUint(mode.Text(), 0, 32)
		return mode != nil && (err != nil || bits&0o111 != 0)
	})
}
