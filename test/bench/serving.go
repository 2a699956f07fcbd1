package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// servingName is what -only must match for these rows.
const servingName = "serve"

const clients = 32

// site is release as a folder, as an archive, in Distribution, and in an archive that is ten times as large.
type site struct {
	*trial
	program string
	// release and padding are the names in mirror.tar, and those that only large.tar has.
	release, padding []string
	// registryData is Distribution's folder.
	registryData string
}

// server is one way to serve the site. start gives its process's id, or 0.
type server struct {
	name   string
	padded bool
	start  func(address string, secure bool) (pid int, stop func())
}

type pulled struct {
	ready, time   time.Duration
	bytes, memory int64
}

// compareServers has clients pull from fixarch serve and from Distribution, with nothing in between.
func (b *bench) compareServers(program string, runs int) {
	s := b.newSite(program)
	defer os.RemoveAll(s.dir)
	servers := []server{
		{name: "Distribution", start: s.distribution},
		{name: "serve, folder", start: s.serve("mirror")},
		{name: "serve, archive", start: s.serve("mirror.tar")},
		{name: "serve, archive ten times as large", start: s.serve("large.tar"), padded: true},
	}
	fmt.Printf("\n| Server | TLS | Seconds to start | Seconds for %d clients | MB sent | MB resident |\n", clients)
	fmt.Println(strings.Repeat("|---", 6) + "|")
	for _, secure := range []bool{false, true} {
		results := make([][]pulled, len(servers))
		for range runs {
			for i, with := range servers {
				results[i] = append(results[i], s.measure(with, secure))
			}
		}
		for i, with := range servers {
			slices.SortFunc(results[i], func(a, b pulled) int { return cmp.Compare(a.time, b.time) })
			m := results[i][runs/2]
			most := slices.MaxFunc(results[i], func(a, b pulled) int { return cmp.Compare(a.memory, b.memory) })
			fmt.Printf("| %s | %t | %.1f | %.2f | %.0f | %.0f |\n",
				with.name, secure, m.ready.Seconds(), m.time.Seconds(), float64(m.bytes)/1e6, float64(most.memory)/1e6)
		}
	}
}

func (b *bench) newSite(program string) site {
	upstream := Must(rig.NewRegistry(""))
	defer upstream.Close()
	source := Store{Client: upstream.Direct}
	t := &trial{dir: Must(os.MkdirTemp(b.disk, "bench-")), upstream: upstream.Host, images: release(source)}
	s := site{trial: t, program: program, registryData: filepath.Join(t.dir, "registry")}
	for _, image := range t.images {
		s.release = append(s.release, image.names[0])
	}
	export := func(folder, archive string) {
		t.writeConfig("oci:"+folder, "")
		t.run(program, "publish", "--lock", folder+".lock")
		t.run(program, "export", "--lock", folder+".lock", "--to", archive)
	}
	export("mirror", "mirror.tar")

	random := rand.NewChaCha8([32]byte{})
	noise := make([]byte, Must(os.Stat(filepath.Join(t.dir, "mirror.tar"))).Size()/int64(len(s.release)))
	for i := range 9 * len(s.release) {
		Must(random.Read(noise))
		name := fmt.Sprintf("padding%d:1", i)
		source.Push(name, List(Artifact(ocispec.Manifest{}, NewBlob("application/x-data", []byte("{}")), NewBlob("application/x-data", noise))))
		t.images, s.padding = append(t.images, image{name, []string{name}}), append(s.padding, name)
	}
	export("large", "large.tar")
	Check(os.RemoveAll(filepath.Join(t.dir, "large")))

	Check(os.Mkdir(s.registryData, 0o700))
	address := Must(rig.FreeAddress())
	_, stop := s.distribution(address, false)
	defer stop()
	t.run(program, "import", "mirror.tar", "--mirror", address)
	// The first start with TLS makes the certificate that Distribution uses too.
	s.measure(server{start: s.serve("mirror")}, true)
	Check(exec.Command("sync").Run())
	return s
}

func (s site) distribution(address string, secure bool) (pid int, stop func()) {
	var settings string
	if secure {
		settings = fmt.Sprintf("tls: {certificate: %s/tls/tls.crt, key: %[1]s/tls/tls.key}", s.dir)
	}
	return 0, Must(rig.Distribution(s.registryData, "tcp", address, settings, ""))
}

func (s site) serve(path string) func(string, bool) (int, func()) {
	return func(address string, secure bool) (int, func()) {
		command := exec.Command(s.program, "serve", path, "--listen", address)
		if secure {
			command.Args = append(command.Args, "--tls-dir", "tls", "--host", "127.0.0.1")
		}
		command.Dir, command.Env = s.dir, []string{}
		stop := Must(rig.Start(command, filepath.Join(s.dir, "serve.log"), "tcp", address))
		return command.Process.Pid, stop
	}
}

func (s site) measure(with server, secure bool) (m pulled) {
	address, start := Must(rig.FreeAddress()), time.Now()
	pid, stop := with.start(address, secure)
	defer stop()
	var sent atomic.Int64
	nodes := make([]node, clients)
	for i := range nodes {
		nodes[i] = node{origin: "http://" + address, transport: &http.Transport{}, platform: i, received: &sent}
		if secure {
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(Must(os.ReadFile(filepath.Join(s.dir, "tls/ca.crt"))))
			nodes[i].origin, nodes[i].transport.TLSClientConfig = "https://"+address, &tls.Config{RootCAs: roots}
		}
		defer nodes[i].transport.CloseIdleConnections()
	}
	nodes[0].get("", io.Discard)
	m.ready = time.Since(start)

	start = time.Now()
	inParallel(clients, clients, func(i int) {
		for _, name := range s.release {
			nodes[i].pull(name)
		}
	})
	m.time, m.bytes = time.Since(start), sent.Load()
	if with.padded { // it is not timed, and shows that no part of the archive stays in memory
		inParallel(len(s.padding), clients, func(i int) { nodes[i%clients].pull(s.padding[i]) })
	}
	s.peak = 0
	s.notePeak(pid)
	m.memory = s.peak
	return m
}

// node pulls one platform as a runtime does, with three layers at once. It checks sizes and no digest, since hashing
// would leave the server idle.
type node struct {
	origin    string
	transport *http.Transport
	platform  int
	received  *atomic.Int64
}

func (n node) get(path string, into io.Writer) int64 {
	request := Must(http.NewRequest(http.MethodGet, n.origin+"/v2/"+path, nil))
	request.Header["Accept"] = []string{DockerList, DockerManifest, ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest}
	response, err := n.transport.RoundTrip(request)
	Check(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		panic(path + ": " + response.Status)
	}
	size := Must(io.Copy(into, response.Body))
	n.received.Add(size)
	return size
}

func (n node) pull(name string) {
	repository, tag, _ := strings.Cut(name, ":")
	var list, manifest strings.Builder
	var index ocispec.Index
	n.get(repository+"/manifests/"+tag, &list)
	Check(json.Unmarshal([]byte(list.String()), &index))
	var image ocispec.Manifest
	n.get(repository+"/manifests/"+index.Manifests[n.platform%len(index.Manifests)].Digest.String(), &manifest)
	Check(json.Unmarshal([]byte(manifest.String()), &image))
	blobs := append([]ocispec.Descriptor{image.Config}, image.Layers...)
	inParallel(len(blobs), 3, func(i int) {
		if n.get(repository+"/blobs/"+blobs[i].Digest.String(), io.Discard) != blobs[i].Size {
			panic(name + ": a blob has the wrong size")
		}
	})
}
