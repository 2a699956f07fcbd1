package finding

const (
	relabel = "`fixarch publish` corrects the declared platform; the layers stay as they are."
	rebuild = "Give the image a `patch`, or a `recipe` to rebuild it, " +
		"or leave the platform out of `platforms`."
	recheck = "Run `fixarch publish --recheck`."
)

var catalogue = map[Code]struct {
	severity      Severity
	summary, next string
}{
	ConfigMismatch: {
		Error, "The config names a platform that the executables were not built for.",
		relabel,
	},
	IndexMismatch: {
		Error, "The index entry disagrees with the config and the executables.",
		"`fixarch publish` rewrites the entry; the image under it keeps its digest.",
	},
	InvalidPlatform: {
		Error, "A platform is spelled in a way that some runtimes never match.",
		relabel,
	},
	DuplicatePlatform: {
		Error, "Two index entries claim one platform, so runtimes never take the second.",
		relabel,
	},
	MixedMediaTypes: {
		Error, "A manifest mixes Docker and OCI media types.",
		"`fixarch publish` gives the manifest media types of one format; the blobs stay as they are.",
	},
	MissingEnv: {
		Error, "The program does not start without a variable that the config lacks.",
		"`fixarch publish` sets the variable when the image has its `recipe`.",
	},
	WrongCompression: {
		Error, "A layer's media type names another compression than its bytes have.",
		"`fixarch publish` corrects the media type; the blobs stay as they are.",
	},

	WrongBinary: {
		Error, "The programs were built for another platform than the image declares.",
		rebuild,
	},
	MixedBinaries: {
		Error, "The programs were built for different platforms.",
		rebuild + " If the file is foreign on purpose, accept it with `allow`.",
	},
	LoaderMissing: {
		Error, "A start-up program needs a loader or interpreter that the image lacks.",
		rebuild,
	},
	NotExecutable: {
		Error, "The start-up file is not something that a kernel can start.",
		rebuild,
	},
	WrongVersion: {
		Error, "The program is another version than the tag says.",
		rebuild,
	},
	MissingPlatform: {
		Error, "A platform that must be there is not.",
		"Rebuild it with a `recipe`, take it from its own tag with `platform-tags`, or give it up in `platforms`.",
	},
	MissingContent: {
		Error, "A manifest or blob that the image names is gone.",
		"Push the image again, rebuild it with a `recipe`, or leave the platform out of `platforms`.",
	},
	LibraryMissing: {
		Error, "A start-up program needs a shared library that its loader will not find.",
		rebuild + " If the library is mounted at run time, accept it with `allow`.",
	},
	LibraryTooOld: {
		Error, "A shared library lacks a symbol version that a start-up program requires.",
		rebuild,
	},
	ForeignModule: {
		Error, "A native module of Python, Node, Ruby or .NET is there only for another platform or C library.",
		rebuild + " If nothing imports the module, accept it with `allow`.",
	},
	UserUnknown: {
		Error, "The config names a user or group that the image does not have.",
		rebuild + " If your workloads set their own user, accept it with `allow`.",
	},
	DiffIDMismatch: {
		Error, "The config's diff IDs are not those of the layers, so no runtime can pull the image.",
		"Ask the publisher to push it again, rebuild it with a `recipe`, or leave the platform out of `platforms`.",
	},
	BadLayer: {
		Error, "A layer holds something that container runtimes refuse to unpack.",
		"Ask the publisher to build it again, rebuild it with a `recipe`, or leave the platform out of `platforms`.",
	},

	UnsupportedFormat: {
		Error, "The manifest, config or layer is in a format that cannot be read.",
		"Use a newer tag, or push the image again with a current tool.",
	},
	LimitExceeded: {
		Error, "The image is past one of the limits that guard against hostile input.",
		"Check that the source is the image that you meant; docs/security.md lists the limits.",
	},
	UntrustedSource: {
		Error, "The source is not signed by the key or identity that `verify` names.",
		"Check `verify` in images.yaml, and ask the image's publisher before you change it.",
	},
	ConfigDrift: {
		Error, "A rebuilt platform does not start as the image that it replaces, or its siblings, do.",
		"Set USER, ENTRYPOINT, CMD, WORKDIR and ENV in the Dockerfile as upstream has them, " +
			"or start it `FROM source`. If the change is meant, accept it with `allow`.",
	},
	GateFailed: {
		Error, "The command of `publish --gate` refused a new platform.",
		"Mend what the gate found, or raise `--gate-timeout` if it ran out of time. " +
			"The image is neither signed nor tagged until the gate passes.",
	},
	RunFailed: {
		Error, "The image was started and did not work.",
		"Read the output above, then correct the image or its `run` command.",
	},

	RunAsNonRoot: {
		Error, "The pod has runAsNonRoot, and the kubelet cannot tell that its user is not root.",
		"Set `runAsUser` to a number other than 0.",
	},

	MissingTag: {
		Error, "The mirror lacks a name that images.yaml lists.",
		recheck,
	},
	MovedTag: {
		Error, "The mirror's tag does not hold the digest in the lock.",
		"Find out who moved it, then run `fixarch publish --recheck`.",
	},
	MissingSignature: {
		Error, "A manifest on the mirror lacks a valid signature.",
		recheck,
	},

	ForeignFile: {
		Warning, "A library or program off the start-up path is for another platform.",
		"Nothing, unless the image uses this file.",
	},
	CPULevel: {
		Warning, "A program may need a newer processor than the image's platform promises.",
		"Check that your nodes have this processor level.",
	},
	NestedIndex: {
		Warning, "The index holds another index, which podman and CRI-O cannot pull.",
		"Ask the publisher for a flat index, or use `platform-tags`.",
	},
	EntrypointMissing: {
		Warning, "The image does not hold the program that it starts.",
		"Nothing, if the program is mounted or the command is replaced at run time.",
	},
	Unverified: {
		Warning, "Something that decides whether the image starts could not be checked.",
		"Nothing; the image is published as it is.",
	},
	NeedsCapabilities: {
		Warning, "The image's user may not execute its entrypoint without the runtime's default capabilities.",
		"Do not drop CAP_DAC_OVERRIDE from its containers, or ask the publisher to correct the file's mode.",
	},
	PageSize: {
		Warning, "A start-up file cannot be loaded by a kernel with 16 or 64 kB pages.",
		"Check the page size of your nodes with `getconf PAGESIZE`.",
	},
	FileCapability: {
		Warning, "A start-up program has a file capability, and cannot be executed in a container that lacks it.",
		"Grant the capability to its containers, and do not drop it.",
	},
	ModuleMissing: {
		Warning, "A package lacks the native module that it has on another platform of the same tag.",
		"Check that the package works without its module on this platform, or ask the publisher to build it.",
	},
	LayerOutside: {
		Warning, "An archive lacks a layer that the image keeps at a URL.",
		"Set `foreign-layers: copy`, publish and export again, or leave the platform out of `platforms`.",
	},
	VersionSkew: {
		Warning, "A start-up program is another release than on another platform of the same tag.",
		"Ask the publisher to build all platforms from one release.",
	},
}
