package scan

import (
	"slices"
	"strings"
	"testing"
)

// TestRealContainerdAgreesOnTheExamples holds both tables to containerd.

// soundStacks have the files that containerd makes of them.
var soundStacks = map[string]struct{ stack, files string }{
	"an implied folder hides a link": {"usr/x lib>usr | lib/y", "lib/ lib/y@1.0 usr/ usr/x@0.0"},
	"and has the mode of its target": {"usr/,mode=700 lib>usr | lib/y", "lib/,mode=700 lib/y@1.0 usr/,mode=700"},
	"a link in the same layer":       {"lib>usr/lib lib/y", "lib>usr/lib usr/ usr/lib/ usr/lib/y@0.1"},
	"a link out of the root":         {"up>../../a up/y", "a/ a/y@0.1 up>../../a"},
	"an implied folder over a file":  {"a,mode=600 | a/y", "a/ a/y@1.0"},
	"an implied folder's owner":      {"a/,mode=700,owner=5 | x | a/y", "a/,mode=700,owner=5:5 a/y@2.0 x@1.0"},
	"an implied folder's group":      {"a/,mode=2755,owner=5 a/b/y", "a/,mode=2755,owner=5:5 a/b/,owner=0:5 a/b/y@0.1"},
	"a whiteout":                     {"a/x a/y | a/.wh.x b/c/.wh.x", "a/ a/y@0.1 b/ b/c/"},
	"a whiteout under a lower link":  {"usr/x lib>usr | lib/.wh.x", "lib/ usr/ usr/x@0.0"},
	"a whiteout, then its folder":    {"a/x | .wh.a a/ a/y", "a/ a/x@0.0 a/y@1.2"},
	"a folder over a whiteout":       {"a/x | .wh.a | a/ a/y", "a/ a/y@2.1"},
	"a device that hides":            {"a b | a,type=3", "b@0.1"},
	"an opaque folder":               {"a/x | a/y a/.wh..wh..opq", "a/ a/y@1.0"},
	"an opaque root":                 {"x | .wh..wh..opq y", "x@0.0 y@1.1"},
	"removals in the first layer":    {"x .wh.x a/y a/b/z a/.wh..wh..opq", "a/ a/y@0.2"},
	"a repeat":                       {"a/ a/x a/,mode=700 y y", "a/,mode=700 a/x@0.1 y@0.4"},
	"a hard link's header":           {"x,caps=1 y=x,mode=700,caps=2", "x@0.0,mode=700,caps=2 y@0.0,mode=700,caps=2"},
	"a hard link without attributes": {"x,caps=1 y=x", "x@0.0 y@0.0"},
	"a hard link's file replaced":    {"x y=x x,mode=700", "x@0.2,mode=700 y@0.0"},
	"a hard link to a link":          {"x>z y=x", "x>z y>z"},
	"what others mind":               {"x,owner=70000,attr=com.apple.provenance:1", "x@0.0,owner=70000:70000"},
}

var longName = strings.Repeat("n", maxNameBytes+1)

var faultyStacks = map[string]struct {
	stack string
	fault Fault
}{
	"a hard link to nothing":       {"y=x x", Fault{Kind: DanglingHardlink, Path: "/y", Detail: "/x"}},
	"a hard link to a lower file":  {"x | y=x", Fault{Kind: DanglingHardlink, Layer: 1, Path: "/y", Detail: "/x"}},
	"a hard link to a folder":      {"a/ y=a", Fault{Kind: DanglingHardlink, Path: "/y", Detail: "/a"}},
	"an entry under a file":        {"a a/b/x", Fault{Kind: UnderFile, Path: "/a/b/x", Detail: "/a"}},
	"an entry under its whiteout":  {"a/ | .wh.a a/x", Fault{Kind: UnderFile, Layer: 1, Path: "/a/x", Detail: "/a"}},
	"a folder under a lower file":  {"a | a/ a/b/x", Fault{Kind: UnderLowerFile, Layer: 1, Path: "/a/b", Detail: "/a"}},
	"a loop":                       {"a>a a/x", Fault{Kind: UnderLinkLoop, Path: "/a/x", Detail: "/a"}},
	"a folder and its whiteout":    {"x | a/ .wh.a", Fault{Kind: EntryAndWhiteout, Layer: 1, Path: "/a"}},
	"a folder's parent replaced":   {"a/b/ a", Fault{Kind: LostFolder, Path: "/a/b"}},
	"a folder replaced by a link":  {"a/ ./b/../c>a a/d/ c/d>gone", Fault{Kind: LostFolder, Path: "/a/d"}},
	"zeros after gzip":             {"x | y +zeros", Fault{Kind: TrailingBytes, Layer: 1}},
	"a line's end after gzip":      {"x +text", Fault{Kind: TrailingBytes}},
	"a link without a target":      {"x>", impossible("/x", "is a symbolic link with a target of 0 bytes")},
	"a volume's label":             {"x,type=V", impossible("/x", "has the tar type 'V'")},
	"a whiteout of no name":        {"a/.wh..", impossible("/a/.wh..", "is a whiteout that names no file")},
	"a long name":                  {longName, impossible("/"+longName, "has a name of 256 bytes")},
	"capabilities that are broken": {"x,attr=security.capability:net", impossible("/x", `has the attribute "security.capability", whose name or value Linux refuses`)},
	"an entry under a broken link": {"usr/ lib>usr/lib lib/x", odd("/lib/x", "is under a link whose target is not in the layer")},
	"a first layer's file removed": {"x .wh.x", odd("/x", "comes before its own whiteout")},
	"a link with an attribute":     {"x>y,attr=user.a:1", odd("/x", `has the attribute "user.a", which only files and folders may have`)},
	"a file twice":                 {"x ./x", Fault{Kind: RepeatedPath, Path: "/x"}},
	"a folder twice":               {"x | a/ a/", Fault{Kind: RepeatedPath, Layer: 1, Path: "/a"}},
	"an attribute of macOS":        {"x,attr=com.apple.provenance:1", Fault{Kind: ForeignAttribute, Path: "/x", Detail: "com.apple.provenance"}},
	"a high owner":                 {"x,owner=65535 y,owner=65536", Fault{Kind: HighOwner, Path: "/y", Detail: "65536:65536"}},
}

func impossible(path, why string) Fault { return Fault{Kind: ImpossibleEntry, Path: path, Detail: why} }

func odd(path, why string) Fault { return Fault{Kind: OddEntry, Path: path, Detail: why} }

func TestEachLayerIsUnpackedAlone(t *testing.T) {
	for name, c := range soundStacks {
		files := mergeStack(c.stack)
		if got := listing(entriesUnder(files, "")); got != c.files || firstRefusal(files) != nil {
			t.Errorf("%s: got %q with %+v, want %q", name, got, files.Faults(), c.files)
		}
	}
}

func firstRefusal(files *FileSystem) *Fault {
	for _, f := range files.Faults() {
		if f.Refused() {
			return &f
		}
	}
	return nil
}

func TestAFaultNamesItsLayerAndPath(t *testing.T) {
	for name, c := range faultyStacks {
		if got := mergeStack(c.stack).Faults(); !slices.Equal(got, []Fault{c.fault}) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.fault)
		}
	}
}

// harmless has what looks like a fault.
const harmless = "./ a/x a/ usr/x lib>usr lib/x lib/b/x x | x,attr=user.a:1,attr=trusted.a:1,caps=1 .wh.a a a2/.wh..wh..opq"

func TestWhatLooksLikeAFaultIsNone(t *testing.T) {
	for _, stack := range []string{harmless, "x,attr=security.selinux:a"} {
		if got := mergeStack(stack).Faults(); got != nil {
			t.Errorf("%s: got %+v", stack, got)
		}
	}
}

func TestFaultsPastTheFirstFewAreCounted(t *testing.T) {
	const layer = "a,owner=70000 b,owner=70000 c,owner=70000 d,owner=70000 "
	got := mergeStack(layer + "| " + layer + "e=gone").Faults()
	if len(got) != maxFaults+1 || got[maxFaults-1].More != 8-maxFaults || got[maxFaults].Kind != DanglingHardlink {
		t.Errorf("got %+v", got)
	}
}

// Windows unpacks such a layer, and `allow` may accept one for Linux.
func TestAHardLinkToALowerFileIsStillRead(t *testing.T) {
	if got := listing(entriesUnder(mergeStack("x | y=x"), "")); got != "x@0.0 y@0.0" {
		t.Errorf("got %s", got)
	}
}
